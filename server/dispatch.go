package server

import (
	"sync"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/op/plan"
)

// dispatcher shares the Scheduler between the loop and the operations, each of which starts its successor from the backlog.
type dispatcher struct {
	mu        sync.Mutex
	scheduler plan.Scheduler
	// follow runs an operation from the last plan's backlog. It must not block.
	follow func(plan.Operation)
	ended  []ending
}

type ending struct {
	id  string
	err error
}

// admit starts what is ready, and describes the plan.
func (d *dispatcher) admit(p *plan.Plan, now time.Time, start, follow func(plan.Operation)) []slipway.Difference {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.follow = follow
	for _, o := range d.scheduler.Admit(p, now) {
		start(o)
	}
	return d.scheduler.Describe(p)
}

func (d *dispatcher) step(id, step string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scheduler.Step(id, step)
}

// end frees an operation's throttles. It keeps its other claims until finish.
func (d *dispatcher) end(id string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = append(d.ended, ending{id, err})
	for _, o := range d.scheduler.Release(id, time.Now()) {
		d.follow(o)
	}
}

// finish must come before a pass's observation, which then shows all that the ended operations did.
func (d *dispatcher) finish(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.ended {
		d.scheduler.Finish(e.id, e.err, now)
	}
	d.ended = nil
}

// withdraw starts nothing more until the next plan.
func (d *dispatcher) withdraw() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scheduler.Withdraw()
}

func (d *dispatcher) forgive() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.scheduler.Forgive()
}

func (d *dispatcher) nextRetry(now time.Time) (time.Time, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.scheduler.NextRetry(now)
}
