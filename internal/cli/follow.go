package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/server"
)

// followTick paces what no watch announces: a killed leader, and the passing of time.
const followTick = 250 * time.Millisecond

// anyGeneration makes a follower go by whichever generation is stored.
const anyGeneration = -1

// follower reads the leader's reports until they settle one generation, and leads whenever nobody else does.
type follower struct {
	store      *store.Store
	generation int64
	// latest means that generation moves on with the stored file.
	latest   bool
	progress *progress
	// lead runs the controller.
	lead func(context.Context, *store.Leadership) error
	// goal, if set, is what to wait for in place of convergence.
	goal func(*state.State) bool

	// refresh is what another leader's report must answer, or it may be older than this command.
	refresh int64
	// term is nil unless this command leads.
	term *ownTerm
}

type ownTerm struct {
	leadership *store.Leadership
	stop       context.CancelFunc
	// ended is closed once err is set.
	ended chan struct{}
	err   error
}

func (s *session) newFollower(generation int64, options server.Options, p *progress) *follower {
	return &follower{store: s.store, generation: generation, latest: generation == anyGeneration, progress: p, lead: func(ctx context.Context, l *store.Leadership) error {
		return server.Lead(ctx, l, options)
	}}
}

// run returns nil only when the generation has converged, or the goal is reached. It has resigned by then.
func (f *follower) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer f.resign()
	defer f.progress.console.setLive("")
	mirror, err := f.store.Mirror(ctx)
	if err != nil {
		return err
	}
	if err := f.ensureLeader(ctx); err != nil {
		return err
	}
	reports := f.store.WatchReport(ctx)
	tick := time.NewTicker(followTick)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-reports:
			err = f.readReport(ctx)
		case <-tick.C:
			err = f.ensureLeader(ctx)
		}
		if err == nil {
			err = f.checkCurrent(ctx, mirror)
		}
		if err != nil {
			return err
		}
		if st, err := mirror.State(); err == nil && f.goal != nil && f.goal(st) {
			return nil
		}
		if over, err := f.progress.verdict(time.Now()); over && (err != nil || f.goal == nil) {
			return err
		}
		f.progress.tick(time.Now())
	}
}

func (f *follower) ensureLeader(ctx context.Context) error {
	if own := f.term; own != nil {
		select {
		case <-own.ended:
		default:
			return nil
		}
		select {
		case <-own.leadership.Done():
		default:
			f.resign()
			return fmt.Errorf("the controller stopped: %w", errors.Join(own.err, ctx.Err()))
		}
		f.resign()
		f.progress.console.line(markWarning, "this command is no longer the leader")
	}

	name, err := f.store.Leader(ctx)
	if errors.Is(err, store.ErrNoLeader) {
		f.progress.forgetStatus()
		return f.takeOver(ctx)
	}
	if err != nil || f.refresh != 0 {
		return err
	}
	f.progress.console.line(markWaiting, "following the controller on %s", name)
	f.refresh, err = f.store.RequestRefresh(ctx)
	return err
}

func (f *follower) takeOver(ctx context.Context) error {
	leadership, err := f.store.TryCampaign(ctx, hostName(), leaseTTL)
	if errors.Is(err, store.ErrNotLeader) || errors.Is(err, store.ErrDeposed) {
		return nil // Another was quicker, and the next tick finds it.
	} else if err != nil {
		return err
	}
	if f.refresh != 0 {
		f.progress.console.line(markWarning, "the controller has gone; this command takes over")
	}
	ctx, stop := context.WithCancel(ctx)
	own := &ownTerm{leadership: leadership, stop: stop, ended: make(chan struct{})}
	go func() {
		defer close(own.ended)
		own.err = f.lead(ctx, leadership)
	}()
	f.term = own
	return nil
}

func (f *follower) resign() {
	if f.term != nil {
		f.term.stop()
		<-f.term.ended
		f.term.leadership.Resign()
		f.term = nil
	}
}

func (f *follower) readReport(ctx context.Context) error {
	report, err := f.store.BriefReport(ctx)
	if errors.Is(err, store.ErrNotFound) {
		f.progress.forgetStatus()
		return nil
	}
	fresh := f.term != nil || f.refresh != 0 && report.Refresh >= f.refresh
	if err == nil && fresh && report.Status.ObservedGeneration == f.generation {
		f.progress.update(&report.Status, time.Now())
	}
	return err
}

// checkCurrent fails once the stored file is no longer the one that this command applies.
func (f *follower) checkCurrent(ctx context.Context, mirror *store.Mirror) error {
	st, err := mirror.State()
	switch {
	case err != nil:
		return err
	case st.Cluster == nil:
		return errors.New("the cluster has been reset meanwhile")
	case st.Generation == f.generation:
		return nil
	case f.latest:
		f.generation = st.Generation
		f.progress.forgetStatus()
		return f.readReport(ctx)
	}
	by := ""
	if later, err := f.store.GetClusterAt(ctx, st.Generation); err == nil {
		by = ", which " + later.Author + " stored"
	}
	return fmt.Errorf("generation %d was superseded by generation %d%s; see `ckecli cluster history`", f.generation, st.Generation, by)
}
