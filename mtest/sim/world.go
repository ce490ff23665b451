// Package sim runs Slipway's real decisions and operations against a modelled cluster, under seeded
// faults and edits, and checks the design's promises at every step.
//
// A run has a virtual clock and one random source, and only one thing in it ever executes at a time,
// so a seed always gives the same trace. Runs share nothing, and may go side by side.
package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// tick is how often systemd, etcd and Kubernetes move on by themselves.
const tick = 500 * time.Millisecond

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// world is everything in one run.
type world struct {
	rng           *rand.Rand
	now, nextTick time.Time
	timers        []*timer

	hosts []*host
	etcd  etcdModel
	kube  kubeModel
	store storeModel

	// leader is nil while no controller runs.
	leader *controller
	runs   []*run
	// passGap is the usual time between a change and the pass that answers it.
	passGap    time.Duration
	maxUpdates int

	chaos  chaos
	ledger ledger
	serial int
	result Result
}

// timer is something that happens later. One that mends a fault may also be fired early.
type timer struct {
	at    time.Time
	mends bool
	fire  func()
}

func (w *world) after(d time.Duration, fire func()) *timer {
	t := &timer{at: w.now.Add(d), fire: fire}
	w.timers = append(w.timers, t)
	return t
}

func (w *world) fire(t *timer) {
	w.timers = slices.DeleteFunc(w.timers, func(other *timer) bool { return other == t })
	t.fire()
}

// runUntil lets things happen until done holds or the time is up, and reports whether it holds.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for deadline := w.now.Add(limit); !done(); w.step() {
		if !w.now.Before(deadline) {
			return false
		}
	}
	return true
}

func (w *world) runFor(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// step makes the one thing happen that is due first.
func (w *world) step() {
	var (
		at       = w.nextTick
		dueTimer *timer
		dueRun   *run
	)
	for _, t := range w.timers {
		if t.at.Before(at) {
			at, dueTimer = t.at, t
		}
	}
	for _, r := range w.runs {
		if r.wakeAt.Before(at) {
			at, dueRun = r.wakeAt, r
		}
	}
	if c := w.leader; c != nil && c.passAt.Before(at) {
		w.now = c.passAt
		c.pass()
		return
	}
	w.now = at
	switch {
	case dueRun != nil:
		dueRun.resume()
	case dueTimer != nil:
		w.fire(dueTimer)
	default:
		w.nextTick = at.Add(tick)
		w.advance()
	}
}

// advance does what needs no controller.
func (w *world) advance() {
	before := w.serving()
	for _, h := range w.hosts {
		h.advance()
	}
	w.settle()
	w.advanceKube()
	if w.leader != nil {
		w.leader.keepLinks()
	}
	if w.serving() != before {
		w.ledger.upsets++
	}
}

// settle works out what follows at once from a change: who has a quorum, and who is healthy.
func (w *world) settle() {
	w.settleEtcd()
	for _, h := range w.hosts {
		h.settle()
	}
}

// wake asks for a pass.
func (w *world) wake() {
	if w.leader != nil {
		w.leader.wake()
	}
}

func (w *world) host(address string) *host {
	return w.hosts[slices.IndexFunc(w.hosts, func(h *host) bool { return h.address == address })]
}

// unique never returns the same number twice.
func (w *world) unique() int {
	w.serial++
	return w.serial
}

func (w *world) chance(percent int) bool { return w.rng.IntN(100) < percent }

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.rng.Int64N(int64(most-least))).Truncate(time.Millisecond)
}

// pick returns the zero value if there is no choice.
func pick[T any](w *world, choices ...T) (chosen T) {
	if len(choices) > 0 {
		chosen = choices[w.rng.IntN(len(choices))]
	}
	return chosen
}

func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, one := range all {
		if keep(one) {
			kept = append(kept, one)
		}
	}
	return kept
}

func (w *world) logf(format string, args ...any) {
	w.result.Trace = append(w.result.Trace, Event{At: w.now.Sub(epoch), Text: fmt.Sprintf(format, args...)})
}
