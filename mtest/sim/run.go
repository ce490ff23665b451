package sim

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/op/plan"
)

var errAnswerLost = errors.New("the answer was lost")

// run is an operation under way. It is a coroutine that gives way at every call on the world, so
// operations interleave within their steps too. It follows server/run.go.
type run struct {
	plan.Operation
	w *world
	c *controller
	// view is what the operation was planned from.
	view *plan.View
	err  error

	wakeAt time.Time
	yield  func(struct{}) bool
	next   func() (struct{}, bool)
	stop   func()

	// looked means that it has asked afresh, and upsets is the ledger's count of that moment.
	looked bool
	upsets int
	// confirmedFile means that it has made sure of the cluster file since it last waited for long.
	confirmedFile, drained bool
	// unlucky means that the answer to its next change is lost.
	unlucky bool
}

// abandoned unwinds the steps of a controller that has died.
type abandoned struct{}

func (c *controller) begin(v *plan.View, o plan.Operation) {
	r := &run{Operation: o, w: c.w, c: c, view: v, wakeAt: c.w.now}
	c.w.logf("begin %s: %s", o.Summary, o.Reason)
	c.w.result.Seen["ran "+o.Name]++
	r.checkAdmission()
	r.next, r.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if p := recover(); p != nil && p != (abandoned{}) {
				panic(p)
			}
		}()
		r.yield = yield
		r.err = r.steps()
	})
	c.w.runs = append(c.w.runs, r)
}

func (r *run) steps() error {
	world := plan.World{Store: r, Authority: r, Programs: r, Nodes: r, Etcd: etcdClient{r}, Kube: kubeClient{r}, Commands: r, Backups: r, Clock: r, Note: func(string) {}}
	for _, step := range r.Steps {
		// The real controller updates the operation's record here, which is a fenced write.
		if err := r.c.fence(); err != nil {
			return err
		}
		r.c.scheduler.Step(r.ID, step.Name)
		r.w.ambush(r)
		if err := step.Run(context.Background(), world); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) resume() {
	if _, goesOn := r.next(); goesOn {
		return
	}
	r.abandon()
	if r.err != nil {
		r.w.logf("failed to %s: %v", r.Summary, r.err)
	}
	r.c.ended = append(r.c.ended, r)
	r.c.wake()
}

func (r *run) abandon() {
	r.stop()
	r.w.runs = slices.DeleteFunc(r.w.runs, func(other *run) bool { return other == r })
}

func (r *run) sleep(d time.Duration) {
	if r.wakeAt = r.w.now.Add(d); !r.yield(struct{}{}) {
		panic(abandoned{})
	}
}

// travel is the time that a request takes to arrive.
func (r *run) travel() {
	most := 40 * time.Millisecond
	if r.w.chaos.active && r.w.chance(5) {
		most = 4 * time.Second
	}
	r.sleep(r.w.between(2*time.Millisecond, most))
}

func (r *run) losesAnswer() bool {
	lost := r.unlucky
	r.unlucky = false
	return lost
}

// BeforeUpgrade takes a while, and needs etcd.
func (r *run) BeforeUpgrade(context.Context) (string, error) {
	r.sleep(r.w.between(time.Second, 5*time.Second))
	if r.w.etcd.leader == nil {
		return "", errors.New("etcd has no leader")
	}
	return "a folder", nil
}
