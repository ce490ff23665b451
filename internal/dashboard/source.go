package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

const (
	// A look at the store serves all viewers for restFactor times as long as it took, within these bounds.
	restFactor = 5
	leastRest  = 500 * time.Millisecond
	mostRest   = 3 * time.Second
	// storePatience is below the page's own, so that it can tell a silent store from a silent daemon.
	storePatience = 7 * time.Second
	// idleLimit is how long the copy of the store outlasts the last viewer. A hidden tab may ask only once a minute.
	idleLimit = 2 * time.Minute
	// A status is stale once the leader's next pass is overdue by passGrace.
	passGrace       = time.Minute
	defaultInterval = time.Minute
	recordsShown    = 50
)

// inputs are all that a view is made from.
type inputs struct {
	state  *state.State
	leader string
	// report is nil unless the leader has one.
	report  *store.Report
	records []slipway.Record
	stale   bool
	now     time.Time
}

// sameAs lets a minute pass, since the clock matters only to certificates.
func (in inputs) sameAs(earlier inputs) bool {
	return in.state == earlier.state && in.leader == earlier.leader && in.report == earlier.report && in.stale == earlier.stale &&
		in.now.Sub(earlier.now).Abs() < time.Minute && reflect.DeepEqual(in.records, earlier.records)
}

// reading is the outcome of a look at the store.
type reading struct {
	facts    *facts
	document *document
	passedAt time.Time
}

// source looks at the store for all viewers.
type source struct {
	store    *store.Store
	now      func() time.Time
	rest     func(took time.Duration) time.Duration
	patience time.Duration

	// turn guards the rest. Unlike a mutex, it can be given up waiting for.
	turn     chan struct{}
	follower *follower
	last     reading
	err      error
	nextLook time.Time
	idle     *time.Timer
}

// follower is what is kept between looks to make them cheap.
type follower struct {
	mirror  *store.Mirror
	stop    context.CancelFunc
	reports *store.ReportReader
	// stamp is the leader's time of its last pass, and stampSeen our own when we saw it change, if we did.
	stamp, stampSeen time.Time
	looked           bool
}

func newSource(st *store.Store) *source {
	return &source{
		store: st, now: time.Now, patience: storePatience, turn: make(chan struct{}, 1),
		rest: func(took time.Duration) time.Duration { return min(max(restFactor*took, leastRest), mostRest) },
	}
}

func (s *source) read(ctx context.Context) (reading, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return reading{}, ctx.Err()
	}
	if began := time.Now(); !began.Before(s.nextLook) {
		// Others wait for the same look, so it goes on if this viewer leaves.
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.patience)
		defer cancel()
		if s.err = s.look(limited); s.err != nil && errors.Is(limited.Err(), context.DeadlineExceeded) {
			s.err = fmt.Errorf("it did not answer within %s; check that it runs and has a quorum", s.patience)
		}
		s.nextLook = time.Now().Add(s.rest(time.Since(began)))
	}
	if s.idle == nil {
		s.idle = time.AfterFunc(idleLimit, s.release)
	}
	s.idle.Reset(idleLimit)
	return s.last, s.err
}

// release frees what a fleet's view holds.
func (s *source) release() {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.follower != nil {
		s.follower.stop()
	}
	s.follower, s.last, s.nextLook = nil, reading{}, time.Time{}
}

func (s *source) look(ctx context.Context) (err error) {
	if s.follower == nil {
		if s.follower, err = follow(ctx, s.store); err != nil {
			return err
		}
	}
	published, err := s.follower.reports.Read(ctx)
	if err != nil {
		return err
	}
	in := inputs{leader: published.Leader, report: published.Report, now: s.now()}
	if in.records, err = s.store.Records(ctx, recordsShown); err != nil {
		return err
	}
	if in.state, err = s.follower.mirror.State(); err != nil {
		return err
	}
	s.last.passedAt = s.follower.passedAt(published.PassedAt, in.now)
	in.stale = in.report != nil && in.now.Sub(s.last.passedAt).Abs() > cmp.Or(in.report.Interval, defaultInterval)+passGrace
	if s.last.facts == nil || !in.sameAs(s.last.facts.inputs) {
		// Both at once, so that a panic cannot leave an old document to stand for new facts.
		found := gather(in)
		s.last.facts, s.last.document = found, jsonDocument(found.view())
	}
	return nil
}

func follow(ctx context.Context, s *store.Store) (*follower, error) {
	life, stop := context.WithCancel(context.Background())
	detach := context.AfterFunc(ctx, stop) // ctx limits only the first reading.
	mirror, err := s.Mirror(life)
	if !detach() || err != nil {
		stop()
		return nil, cmp.Or(err, ctx.Err())
	}
	return &follower{mirror: mirror, stop: stop, reports: s.NewReportReader()}, nil
}

// passedAt keeps a leader whose clock is ahead from looking fresh for that much longer. A pass that was
// there before the first look is of unknown age, so it keeps its stamp, which is stale if it lies far ahead.
func (f *follower) passedAt(stamp, now time.Time) time.Time {
	if f.looked && !stamp.Equal(f.stamp) {
		f.stampSeen = now
	}
	f.stamp, f.looked = stamp, true
	if !f.stampSeen.IsZero() && stamp.After(f.stampSeen) {
		return f.stampSeen
	}
	return stamp
}
