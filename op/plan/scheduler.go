package plan

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// patience is how many failures in a row are put down to chance.
	patience = 6
	// An operation that succeeds and is needed again more than freeRepeats times, each within
	// repeatWindow, is fighting with something, and backs off as well.
	freeRepeats  = 5
	repeatWindow = 10 * time.Second
)

// Scheduler picks which ready operations run. What it remembers only paces work: a new leader
// starts with an empty one and loses nothing. The zero value is ready; it is not safe for concurrent use.
type Scheduler struct {
	running map[string]*running
	held    map[string]int
	past    map[string]past
	due     time.Time
	backlog backlog
}

type running struct {
	Operation
	step  string
	began time.Time
	// holds are the claims that it has yet to give up.
	holds []Claim
}

type past struct {
	step      string
	err       error
	failures  int
	repeats   int
	notBefore time.Time
}

// Admit returns the operations to start now, and counts them as running until Finish.
// The plan must come from an observation that began after the last Finish.
func (s *Scheduler) Admit(p *Plan, now time.Time) []Operation {
	if s.running == nil {
		s.running, s.held, s.past = map[string]*running{}, map[string]int{}, map[string]past{}
		s.backlog = backlog{behind: map[string][]*Operation{}, spent: map[string]bool{}}
	}
	maps.DeleteFunc(s.past, func(id string, last past) bool {
		return !p.ids[id] && s.running[id] == nil && (last.err != nil || now.Sub(last.notBefore) > repeatWindow)
	})
	s.Withdraw()
	s.lapse(now)
	var admitted []Operation
	s.due = p.Until
	for i := range p.Operations {
		o := &p.Operations[i]
		if o.Until.After(now) && (s.due.IsZero() || o.Until.Before(s.due)) {
			s.due = o.Until
		}
		last := s.past[o.ID]
		if !o.Ready() || s.running[o.ID] != nil || now.Before(last.notBefore) {
			continue
		}
		if last.failures > 0 {
			o = asRetry(*o)
		}
		if s.start(o, now) {
			admitted = append(admitted, *o)
		}
	}
	s.due = Earlier(s.due, s.nextLapse())
	return admitted
}

// asRetry adds a claim for each RetryLimit. Those come first, so that the place of a retry is offered to the next retry.
func asRetry(o Operation) *Operation {
	var shares []Claim
	for _, c := range o.Claims {
		if c.RetryLimit > 0 {
			shares = append(shares, Claim{Name: "retries/" + c.Name, Limit: c.RetryLimit, Throttle: true, Lapses: c.Lapses})
		}
	}
	o.Claims = slices.Concat(shares, o.Claims)
	return &o
}

// start takes an operation's claims, if all can be had. One that lacks only throttles joins the backlog.
func (s *Scheduler) start(o *Operation, now time.Time) bool {
	if slices.ContainsFunc(o.Claims, func(c Claim) bool { return !c.Throttle && s.full(c) }) {
		return false
	}
	if i := slices.IndexFunc(o.Claims, s.full); i >= 0 {
		s.backlog.behind[o.Claims[i].Name] = append(s.backlog.behind[o.Claims[i].Name], o)
		return false
	}
	holds := slices.DeleteFunc(slices.Clone(o.Claims), func(c Claim) bool { return c.Yield })
	for _, c := range holds {
		s.held[c.Name]++
	}
	s.running[o.ID] = &running{Operation: *o, began: now, holds: holds}
	return true
}

func (s *Scheduler) full(c Claim) bool { return s.held[c.Name] >= max(c.Limit, 1) }

func (s *Scheduler) free(c Claim) {
	if s.held[c.Name]--; s.held[c.Name] == 0 {
		delete(s.held, c.Name)
	}
}

// Step notes which step a running operation has reached.
func (s *Scheduler) Step(id, step string) { s.running[id].step = step }

// Finish frees an operation's claims, and makes it back off if it failed.
func (s *Scheduler) Finish(id string, err error, now time.Time) {
	r, last := s.running[id], s.past[id]
	delete(s.running, id)
	for _, c := range r.holds {
		if s.free(c); !c.Throttle {
			s.backlog.spent[c.Name] = true
		}
	}
	switch {
	case err != nil && !errors.Is(err, ErrStale):
		s.past[id] = past{step: r.step, err: err, failures: last.failures + 1, notBefore: now.Add(backoff(last.failures + 1))}
	case err != nil:
		s.past[id] = past{repeats: last.repeats, notBefore: now.Add(firstBackoff)}
	case now.Sub(last.notBefore) > repeatWindow:
		s.past[id] = past{notBefore: now}
	default:
		s.past[id] = past{repeats: last.repeats + 1, notBefore: now.Add(backoff(last.repeats + 1 - freeRepeats))}
	}
}

func backoff(times int) time.Duration {
	if times < 1 {
		return 0
	}
	return min(firstBackoff<<min(times-1, 10), maxBackoff)
}

// Forgive forgets all failures, so that everything is tried again at once.
func (s *Scheduler) Forgive() { clear(s.past) }

// NextRetry returns the next time after now at which a back-off ends, or a wait of the last plan.
func (s *Scheduler) NextRetry(now time.Time) (next time.Time, found bool) {
	next, found = s.due, s.due.After(now)
	for _, last := range s.past {
		if last.notBefore.After(now) && (!found || last.notBefore.Before(next)) {
			next, found = last.notBefore, true
		}
	}
	return next, found
}

// Describe returns the plan for people: its operations, then those that still run though the plan no longer has them.
func (s *Scheduler) Describe(p *Plan) []slipway.Difference {
	differences := make([]slipway.Difference, 0, len(p.Operations))
	for _, o := range p.Operations {
		differences = append(differences, s.describe(o))
	}
	for _, id := range slices.Sorted(maps.Keys(s.running)) {
		if !p.ids[id] {
			differences = append(differences, s.describe(s.running[id].Operation))
		}
	}
	return differences
}

func (s *Scheduler) describe(o Operation) slipway.Difference {
	r, last := s.running[o.ID], s.past[o.ID]
	if r != nil {
		o = r.Operation
	}
	d := slipway.Difference{
		ID: o.ID, Operation: o.Name, Queue: o.Queue, Summary: o.Summary, Node: o.Address, Service: string(o.Service), Reason: o.Reason,
		WaitsFor: o.WaitsFor, Settling: o.Settling, Diff: o.Diff, Destructive: o.Destructive, Outage: o.Outage, Error: o.Problem, Log: o.Log,
	}
	switch {
	case o.Problem != "":
		d.State = slipway.DifferenceFailed
	case o.Deferred:
		d.State = slipway.DifferenceDeferred
	case last.err != nil && (r == nil || last.final()):
		// A final failure stays on show while it is tried again, or the status would flap.
		d.State, d.Step, d.Error = slipway.DifferenceRetrying, last.step, last.err.Error()
		if last.final() {
			d.State = slipway.DifferenceFailed
		} else if !o.Ready() {
			d.State = slipway.DifferenceWaiting
		}
		if failure, ok := errors.AsType[*service.Failure](last.err); ok {
			d.Log = failure.Log
		}
	case r != nil:
		d.State, d.Step = slipway.DifferenceRunning, r.step
		if last.patient() {
			d.WaitsFor = "this to change: " + last.err.Error()
		}
	case o.Ready():
		d.State = slipway.DifferenceReady
	default:
		d.State = slipway.DifferenceWaiting
	}
	return d
}

// patient reports whether the last failure was only a wait.
func (p past) patient() bool { return IsPatient(p.err) }

// IsPatient reports whether an operation's error is only a wait.
func IsPatient(err error) bool {
	var wait interface{ Patient() bool }
	return errors.As(err, &wait) && wait.Patient()
}

// final reports whether trying again is unlikely to help.
func (p past) final() bool {
	var permanent interface{ Permanent() bool }
	var failure *service.Failure
	if p.patient() {
		return false
	}
	return p.failures >= patience || errors.As(p.err, &failure) || errors.As(p.err, &permanent) && permanent.Permanent()
}
