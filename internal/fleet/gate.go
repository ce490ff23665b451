package fleet

import (
	"context"
	"sync"
	"time"
)

const (
	gateWidth = 64
	// gateHold is how long a dial keeps its place. One that takes longer is waiting for its host, at no cost to us.
	gateHold = 500 * time.Millisecond
)

// A gate bounds how many dials start together.
type gate chan struct{}

func newGate() gate { return make(gate, gateWidth) }

func (g gate) enter(ctx context.Context) (leave func(), err error) {
	select {
	case g <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	free := sync.OnceFunc(func() { <-g })
	timer := time.AfterFunc(gateHold, free)
	return func() {
		timer.Stop()
		free()
	}, nil
}
