package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// watchQueues calls look at each interval until it is done or fails, and leads whenever nobody else does.
// A controller of its own is let finish what it has begun, since nobody would do that for it.
func (s *session) watchQueues(ctx context.Context, interval time.Duration, look func() (done bool, err error)) error {
	if done, err := look(); done || err != nil {
		return err
	}
	// The key is needed only to lead.
	authority, keyErr := pki.Open(ctx, s.store, s.config.KeyFile)
	var leaving atomic.Bool
	options := s.serverOptions(authority)
	options.LeaveQueues = leaving.Load
	f := s.newFollower(0, options, newProgress(s.console, time.Now()))
	defer f.resign()
	keepLeader := func() error {
		if keyErr == nil {
			return f.ensureLeader(ctx)
		} else if _, err := s.store.Leader(ctx); err != nil {
			return errors.Join(err, keyErr)
		}
		return nil
	}
	for {
		for next := time.Now().Add(interval); time.Now().Before(next); {
			if err := keepLeader(); err != nil {
				return err
			}
			if err := wait.Sleep(ctx, min(followTick, time.Until(next))); err != nil {
				return err
			}
		}
		if done, err := look(); done || err != nil {
			leaving.Store(!done)
			return cmp.Or(f.tidyUp(ctx), err)
		}
	}
}

// tidyUp waits until this command's own controller, if it has one, has no work of the queues at hand.
func (f *follower) tidyUp(ctx context.Context) error {
	if f.term == nil {
		return nil
	}
	if st, err := f.store.ReadState(ctx); err != nil || st.Cluster == nil {
		return err
	}
	refresh, err := f.store.RequestRefresh(ctx)
	for ; err == nil; err = wait.Sleep(ctx, followTick) {
		report, err := f.store.BriefReport(ctx)
		select {
		case <-f.term.ended:
			return f.term.err
		default:
		}
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		if report.Refresh >= refresh && !slices.ContainsFunc(report.Status.Plan, func(d slipway.Difference) bool {
			return (d.Queue != "" || d.Operation == "reboot-uncordon") && (d.State == slipway.DifferenceRunning || d.State == slipway.DifferenceReady)
		}) {
			return nil
		}
	}
	return err
}
