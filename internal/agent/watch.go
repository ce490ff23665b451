package agent

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// wake has the watch look now.
func (o *observer) wake() { o.noteChange(time.Now()) }

// noteChange has the watch report the node as of then or later.
func (o *observer) noteChange(at time.Time) {
	o.changing.Lock()
	defer o.changing.Unlock()
	if at.After(o.changedAt) {
		o.changedAt = at
	}
	wait.Wake(o.wakeUp)
}

// expect has the watch follow a service that is about to start closely.
func (o *observer) expect(name service.Name) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unhealthySince[name] = time.Now()
}

// pace notes which services are unhealthy. It returns the time between looks, and the checks to run in between.
func (o *observer) pace(services map[service.Name]service.Status) (interval time.Duration, starting []*check) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.unhealthySince, func(name service.Name, _ time.Time) bool {
		status, installed := services[name]
		return !installed || status.Healthy
	})
	interval = slowLook
	for name, status := range services {
		if status.Healthy {
			continue
		}
		if o.unhealthySince[name].IsZero() {
			o.unhealthySince[name] = time.Now()
		}
		switch v := o.vitals[name]; {
		case time.Since(o.unhealthySince[name]) >= fastFor:
		case v != nil && status.State == service.Running:
			interval, starting = min(interval, startingLook), append(starting, v.readiness)
		default:
			interval = fastLook
		}
	}
	return interval, starting
}

// rest waits until a look is due, and returns the time after which it must begin.
func (o *observer) rest(ctx context.Context, interval time.Duration, starting []*check) time.Time {
	due := time.After(interval)
	for {
		var probe <-chan time.Time
		if len(starting) > 0 {
			probe = time.After(fastLook)
		}
		select {
		case <-probe:
			for _, c := range starting {
				refreshIfDue(c, time.Time{}) // A new verdict wakes the watch.
			}
		case <-o.wakeUp:
			o.changing.Lock()
			defer o.changing.Unlock()
			return o.changedAt
		case <-due:
			return time.Now()
		case <-ctx.Done():
			return time.Now()
		}
	}
}

// watch sends each Snapshot after the one numbered sent, until ctx ends or the node can no longer be seen.
func (o *observer) watch(ctx context.Context, sent uint64, send func(*agentwire.Snapshot) error) error {
	var starting []*check
	for failures, interval := 0, fastLook; ; {
		after := o.rest(ctx, interval, starting)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// An earlier leader may have claimed the node since hello. A refusal concerns changes, not the watch.
		entering, cancel := context.WithTimeout(ctx, slowLook)
		_ = o.fence.enter(entering)
		cancel()

		snapshot, err := o.lookInTime(ctx, after)
		if err != nil {
			if failures++; failures == blindLimit || errors.Is(err, agentwire.ErrForeign) || errors.Is(err, errLookHangs) {
				return err
			}
			interval, starting = slowLook, nil
			continue
		}
		failures = 0
		interval, starting = o.pace(snapshot.Report.Services)
		if snapshot.Serial > sent {
			if err := send(snapshot); err != nil {
				return err
			}
			sent = snapshot.Serial
		}
	}
}

var errLookHangs = errors.New("a look at the node's files hangs: check its disks and network mounts")

// lookInTime gives up on a look that is stuck in the kernel, or the last report would stand for ever.
func (o *observer) lookInTime(ctx context.Context, after time.Time) (*agentwire.Snapshot, error) {
	var snapshot *agentwire.Snapshot
	done := make(chan error, 1)
	go func() {
		var err error
		snapshot, err = o.lookAfter(ctx, after)
		done <- err
	}()
	select {
	case err := <-done:
		return snapshot, err
	case <-time.After(hungLook):
		return nil, errLookHangs
	}
}
