// Package wait has the ways to let time pass: no wait outlasts its context.
package wait

import (
	"context"
	"time"
)

// Sleep returns after d, or earlier if ctx ends. The error is that of ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// Wake leaves a wake-up in a channel of capacity one, unless one is there. It never blocks.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
