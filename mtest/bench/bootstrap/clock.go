package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	pollPause = 100 * time.Millisecond
	settling  = 3 * time.Second
	patience  = 5 * time.Minute
)

// A condition is one part of what stops a clock. Its check says why it does not hold.
type condition struct {
	name  string
	check func(context.Context) error
}

// clock lets the machine settle, and starts work. It returns how long it took until all
// conditions held, and until work ended. Both must happen.
func (t *trial) clock(ctx context.Context, work func(context.Context) error, conditions []condition) (held, exited time.Duration, err error) {
	syscall.Sync()
	if err := wait.Sleep(ctx, settling); err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	start := t.log.restart()
	group.Go(func() error {
		err := work(ctx)
		exited = time.Since(start)
		return err
	})
	group.Go(func() error {
		at, err := awaitAll(ctx, t.log, conditions)
		held = at.Sub(start)
		return err
	})
	err = group.Wait()
	return held, exited, err
}

// awaitAll returns the time from which all conditions held. To take little from what is measured, it leaves
// a condition alone once that holds, and looks at all again at the end.
func awaitAll(ctx context.Context, log *timeline, conditions []condition) (time.Time, error) {
	for {
		errs := make([]error, len(conditions))
		var polls sync.WaitGroup
		for i, c := range conditions {
			polls.Go(func() {
				if errs[i] = c.await(ctx); errs[i] == nil {
					log.note("HOLDS: %s", c.name)
				}
			})
		}
		polls.Wait()
		at := time.Now()
		for _, err := range errs {
			if err != nil {
				return at, err
			}
		}
		if !slices.ContainsFunc(conditions, func(c condition) bool { return c.check(ctx) != nil }) {
			return at, nil
		}
		log.note("a condition has ceased to hold")
	}
}

func (c condition) await(ctx context.Context) error {
	var reason error
	for {
		err := c.check(ctx)
		if err == nil {
			return nil
		}
		if reason == nil || ctx.Err() == nil {
			reason = err
		}
		if err := wait.Sleep(ctx, pollPause); err != nil {
			return fmt.Errorf("wait until %s: %w; last seen: %w", c.name, err, reason)
		}
	}
}
