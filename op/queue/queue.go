// Package queue decides about the reboot queue, the repair queue and automatic repair.
//
// Each entry has at most one difference in a plan, which says what it does or waits for. Every change of
// an entry is a compare-and-swap, so a cancel is never lost, and one comes just before each command, so
// none runs for an entry that was cancelled or under a leader that was deposed.
package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// slots is held by whatever gives an entry a slot, so that each such choice sees the one before.
var slots = plan.Claim{Name: "queue-slots"}

// Decide adds what the entries of both queues need.
func Decide(v *plan.View, p *plan.Plan) {
	if !v.Manages(nil, "") {
		return
	}
	first := len(p.Operations)
	busy := survey(v)
	decideRepairs(v, p, busy)
	decideReboots(v, p, busy)
	decideAutoRepair(v, p)
	for i := first; v.LeaveQueues && i < len(p.Operations); i++ {
		if o := &p.Operations[i]; o.Ready() {
			o.WaitsFor = "the daemon `cke`, or the queue's `wait` command"
		}
	}
}

// workload is what the entries that hold a slot are doing.
type workload struct {
	// rebooting and repairing list them by address.
	rebooting, repairing []string
}

func survey(v *plan.View) *workload {
	w := &workload{}
	for _, e := range v.State.Reboots.Entries() {
		if e.Entry.UnderWay() {
			w.rebooting = append(w.rebooting, e.Entry.Node)
		}
	}
	for _, e := range v.State.Repairs.Entries() {
		if e.Entry.UnderWay() {
			w.repairing = append(w.repairing, e.Entry.Address)
		}
	}
	return w
}

// otherControlPlane names what one queue or the other is doing to a control plane besides the one at an address, or is empty.
func (w *workload) otherControlPlane(v *plan.View, address string) string {
	for i, addresses := range [][]string{w.rebooting, w.repairing} {
		for _, other := range addresses {
			if other != address && isControlPlane(v.Node(other)) {
				return fmt.Sprintf("the %s of control plane %s", []string{"reboot", "repair"}[i], v.NameOf(other))
			}
		}
	}
	return ""
}

// isControlPlane includes a former one that may still serve.
func isControlPlane(n *plan.Node) bool { return n != nil && (n.ControlPlane || n.Member.ControlPlane) }

// member returns the file's node at an address, or nil.
func member(v *plan.View, address string) *plan.Node {
	if n := v.Node(address); n != nil && !n.Leaving {
		return n
	}
	return nil
}

func managed(n *plan.Node) bool {
	return n.ManagementState == "" || n.ManagementState == slipway.Managed
}

// cursor follows one entry through the steps of one operation.
type cursor[E state.Entry] struct{ state.Stored[E] }

// edit stores a change of the entry, unless someone else has changed it.
func (c *cursor[E]) edit(ctx context.Context, w plan.World, change func(e *E, now time.Time)) error {
	next := c.Entry
	change(&next, w.Clock.Now().UTC().Truncate(time.Second))
	swap, stored := c.Becomes(next)
	err := commit(ctx, w, swap)
	if err == nil {
		c.Stored = stored
	}
	return err
}

func (c *cursor[E]) editStep(name string, change func(e *E, now time.Time)) plan.Step {
	return plan.Step{Name: name, Run: func(ctx context.Context, w plan.World) error { return c.edit(ctx, w, change) }}
}

func swapStep(name string, swaps ...state.Swap) plan.Step {
	return plan.Step{Name: name, Run: func(ctx context.Context, w plan.World) error { return commit(ctx, w, swaps...) }}
}

func commit(ctx context.Context, w plan.World, swaps ...state.Swap) error {
	err := w.Store.Swap(ctx, swaps...)
	if errors.Is(err, state.ErrConflict) {
		return fmt.Errorf("%w: %w", plan.ErrStale, err)
	}
	return err
}

func orDefault(setting *int, fallback int) int {
	if setting == nil {
		return fallback
	}
	return *setting
}

// seconds stops at ten years, so that sums and products of settings cannot overflow.
func seconds(setting *int, fallback int) time.Duration {
	return time.Duration(min(orDefault(setting, fallback), 10*365*24*3600)) * time.Second
}

func clockTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
