package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/command"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/queue"
)

// The operator's commands.
const (
	// cyclePower takes effect some seconds after it has ended.
	cyclePower = "cycle-power"
	hasBooted  = "has-booted"
	isUp       = "is-up"
	nudge      = "nudge"
	refuse     = "refuse"

	checkInterval = 10 * time.Second
)

func (w *world) configureQueues(c *slipway.Cluster) {
	number := func(choices ...int) *int { return new(pick(w, choices...)) }
	c.Reboot = slipway.Reboot{MaxConcurrentReboots: number(1, 2), EvictionTimeoutSeconds: number(60)}
	if w.chance(50) {
		c.Reboot.RebootCommand = []string{cyclePower}
	}
	if w.chance(40) {
		c.Reboot.BootCheckCommand = []string{hasBooted}
	}
	step := func(name string) slipway.RepairStep {
		return slipway.RepairStep{RepairCommand: []string{name}, NeedDrain: w.chance(50), WatchSeconds: number(30), CommandRetries: number(0)}
	}
	procedure := func(name string, steps ...slipway.RepairStep) slipway.RepairOperation {
		return slipway.RepairOperation{Operation: name, RepairSteps: steps, HealthCheckCommand: []string{isUp}}
	}
	c.Repair = slipway.Repair{MaxConcurrentRepairs: number(1, 2), EvictionTimeoutSeconds: number(60), RepairProcedures: []slipway.RepairProcedure{{
		MachineTypes: []string{"any"},
		RepairOperations: []slipway.RepairOperation{
			procedure("revive", step(nudge), step(cyclePower)), procedure("futile", step(nudge)), procedure("broken", step(refuse)),
		},
	}}}
	if w.chance(50) {
		c.Repair.AutoRepair = &slipway.AutoRepair{Operation: "revive", MachineType: "any", AfterSeconds: number(20)}
	}
}

// swap is the store's compare-and-swap, for leaders and people alike.
func (w *world) swap(swaps ...state.Swap) (err error) {
	for _, s := range swaps {
		if !bytes.Equal(w.store.shared[s.Key], s.Old) {
			return state.ErrConflict
		}
	}
	for _, s := range swaps {
		if !bytes.Equal(s.Old, s.Value) {
			w.store.shared[s.Key] = s.Value
			w.updateStore(func(next *state.State) { err = errors.Join(err, next.Apply(s.Change)) })
		}
	}
	return err
}

// Swap implements plan.Store.
func (r *run) Swap(_ context.Context, swaps ...state.Swap) error {
	r.travel()
	if err := r.c.fence(); err != nil {
		return err
	}
	err := r.act(action{verb: record}, func() error {
		before := r.w.store.state
		err := r.w.swap(swaps...)
		r.checkQueues(before, r.w.store.state)
		return err
	})
	if r.c.state = r.w.store.state; r.losesAnswer() {
		return errAnswerLost
	}
	return err
}

// Now implements plan.Clock.
func (r *run) Now() time.Time { return r.w.now }

// Sleep implements plan.Clock.
func (r *run) Sleep(_ context.Context, d time.Duration) error {
	r.sleep(d)
	return nil
}

// Run implements plan.Commands. A command has its effect even if its controller dies while it runs.
func (r *run) Run(_ context.Context, c command.Command) (command.Result, error) {
	h := r.w.host(c.Argv[1])
	r.w.logf("  run %s for %s, to %s", c.Argv[0], h.name, r.Summary)
	r.checkCommand(h)
	if c.Argv[0] == cyclePower {
		r.w.after(r.w.between(0, 15*time.Second), func() { r.w.restart(h) })
	}
	if r.sleep(r.w.between(time.Second, 3*time.Second)); c.Argv[0] == refuse {
		return command.Result{}, errors.New("exit status 1")
	}
	return command.Result{}, nil
}

func (w *world) restart(h *host) {
	w.logf("  %s goes down, to boot again", h.name)
	h.powerOff()
	h.broken = false
	w.upset()
	w.after(w.between(3*time.Second, 20*time.Second), func() {
		h.powerOn()
		w.upset()
	})
}

func (a agent) Stop(_ context.Context, name service.Name) error {
	return a.change(action{verb: stop, service: name}, func() error {
		if u := a.h.unit(name); u != nil {
			a.h.stop(u)
		}
		return nil
	})
}

func (a agent) Reboot(_ context.Context, bootID string) error {
	return a.change(action{verb: reboot}, func() error {
		if bootID == strconv.Itoa(a.h.boots) && !a.h.shuttingDown {
			a.r.checkCommand(a.h)
			a.h.shuttingDown = true
			a.r.w.after(a.r.w.between(0, 3*time.Second), func() {
				if a.h.shuttingDown {
					a.r.w.restart(a.h)
				}
			})
		}
		return nil
	})
}

// verdicts follows the server's checker.
func (c *controller) verdicts() map[string]observed.Verdict {
	verdicts := map[string]observed.Verdict{}
	for key, check := range queue.Checks(c.state) {
		verdict := c.checked[key]
		if c.w.now.Sub(verdict.Began) >= checkInterval {
			h := c.w.host(check.Argv[1])
			verdict = observed.Verdict{Began: c.w.now, Passed: !h.off && !h.broken}
			if check.Argv[0] == hasBooted {
				since, _ := strconv.ParseInt(check.Argv[2], 10, 64)
				verdict.Passed = !h.off && h.bootedAt.Unix() >= since
			}
		}
		verdicts[key] = verdict
		c.passBy(verdict.Began.Add(checkInterval))
	}
	c.checked = verdicts
	return verdicts
}

// What people do with the queues, and what gives them cause.
var (
	queuedReboots = fault{"queued reboots", func(w *world, a aim) string {
		addresses := []string{a.host.address}
		for _, h := range w.members() {
			if w.chance(50) {
				addresses = append(addresses, h.address)
			}
		}
		_ = w.swap(w.store.state.AddReboots(addresses...)...)
		return strings.Join(addresses, " ")
	}}
	cancelledReboot = fault{"cancelled reboot", func(w *world, _ aim) string {
		entries := w.store.state.Reboots.Entries()
		if len(entries) == 0 {
			return ""
		}
		return w.cancel(entries[w.rng.IntN(min(len(entries), 2))])
	}}
	queuedRepair = fault{"queued repair", func(w *world, a aim) string {
		operation := pick(w, "revive", "revive", "futile", "broken")
		// A broken host fails its health check, and serves all the same.
		a.host.broken = w.chance(80)
		_ = w.swap(w.store.state.AddRepair(slipway.RepairEntry{Address: a.host.address, MachineType: "any", Operation: operation})...)
		return operation + " " + a.host.name
	}}
	deletedRepair = fault{"deleted repair", func(w *world, _ aim) string {
		stored := pick(w, w.store.state.Repairs.Entries()...)
		if stored.Entry.Address == "" {
			return ""
		}
		e := stored.Entry
		e.Deleted = true
		swap, _ := stored.Becomes(e)
		_ = w.swap(swap)
		return fmt.Sprint("entry ", e.Index)
	}}
	disabledQueue = fault{"disabled queue", func(w *world, _ aim) string {
		key := pick(w, state.RebootFolder, state.RepairFolder) + state.DisabledName
		set := func(value string) {
			_ = w.swap(state.Swap{Change: state.Change{Key: key, Value: []byte(value)}, Old: w.store.shared[key]})
		}
		set("true")
		w.mendLater("enable "+key, func() { set("false") })
		return key
	}}
	strictBudget = hostFlag("budget that allows no eviction", func(h *host) *bool { return &h.budgetRefuses })
	ownCordon    = fault{"an administrator's cordon", func(w *world, a aim) string {
		n := w.kube.node(a.host.name)
		if n == nil || n.Unschedulable {
			return ""
		}
		n.Unschedulable = true
		w.updated(n)
		w.mendLater("uncordon "+n.name, func() {
			if !n.Unschedulable || n.Marks.Annotations[observed.CordonAnnotation] != "" {
				w.breaks(keepsQueues, "the administrator's cordon on %s was lifted, or taken over", n.name)
			}
			n.Unschedulable = false
			w.updated(n)
		})
		return n.name
	}}

	queueFaults = []fault{queuedReboots, cancelledReboot, queuedRepair, deletedRepair, disabledQueue, strictBudget, ownCordon}
)

var queueTheme = theme{
	name: "queues", controlPlanes: []int{1, 3, 3}, workers: []int{0, 1, 2, 3}, services: []service.Name{service.Etcd, service.APIServer, service.Kubelet},
	setups:   []fault{strictBudget, ownCordon, powerCut},
	openers:  []fault{queuedReboots, queuedReboots, queuedRepair},
	troubles: slices.Concat(controllerFaults, queueFaults, []fault{controllerCrash, controllerCrash, sshPartition, powerCut, killedUnit, goodFlag, pause, removeNode}),
}

func (w *world) cancel(stored state.Stored[slipway.RebootEntry]) string {
	e := stored.Entry
	e.Status = slipway.RebootCancelled
	swap, _ := stored.Becomes(e)
	_ = w.swap(swap)
	w.ledger.cancelled[e.Index] = true
	return fmt.Sprint("entry ", e.Index)
}

// queueWork names what the queues have yet to do, or is empty.
func (w *world) queueWork() string {
	s := w.store.state
	switch {
	case s.Reboots.Len() > 0 || s.RebootsRunning():
		return "the reboot queue is not empty, or counts as running"
	case slices.ContainsFunc(s.Repairs.Entries(), func(e state.Stored[slipway.RepairEntry]) bool { return !e.Entry.Finished() || e.Entry.Deleted }):
		return "a repair is not finished"
	case w.chaos.name == queueTheme.name && len(w.timers) > 0:
		return "a command has yet to take effect"
	}
	return ""
}
