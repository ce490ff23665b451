// Package storecopy keeps a sealed copy of the store on each control plane, and on no other node.
//
// A cluster has not converged while a control plane that answers lacks the current copy. Making one writes
// nothing to the store, and a control plane that does not answer holds up nothing.
package storecopy

import (
	"context"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/op/plan"
)

// pace is the least time between two copies while other work keeps writing to the store.
const pace = 10 * time.Second

// Decide must come after the subjects whose work it paces itself by.
func Decide(v *plan.View, p *plan.Plan) {
	// Pausing is itself a write, and must not leave a converged cluster with something to wait for.
	if v.State.Paused {
		return
	}
	busy := slices.ContainsFunc(p.Operations, func(o plan.Operation) bool { return o.Queue == "" && (o.Ready() || o.Settling) })
	for _, n := range v.Nodes {
		if n.Leaving || v.Unprepared(n) != "" || v.Management(n, "") == slipway.Unmanaged {
			continue
		}
		switch kept := n.Report().StoreCopy; {
		case !n.ControlPlane && kept != nil:
			p.Add(drop(n))
		case n.ControlPlane && v.Seen.Store != nil:
			if reason := outdated(kept, v.Seen.Store); reason != "" {
				p.Add(renew(v, n, reason, busy))
			}
		}
	}
}

// outdated says why a node needs a new copy, or is empty.
func outdated(kept *storefile.Label, store *observed.Store) string {
	switch {
	case kept == nil:
		return "it has none"
	case kept.ClusterID == "":
		return "its copy is damaged"
	case kept.Epoch != store.Epoch || kept.Mark != store.Mark:
		return "the store has changed"
	}
	return ""
}

func renew(v *plan.View, n *plan.Node, reason string, busy bool) plan.Operation {
	address, kept := n.Address, n.Report().StoreCopy
	o := plan.Operation{
		ID: "store-copy/" + address, Name: "store-copy", Summary: "copy the store to " + n.Name(), Reason: reason, Address: address, Routine: true,
		Steps: []plan.Step{{Name: "send-copy", OwnDeadline: true, Run: func(ctx context.Context, w plan.World) error { return w.Copies.Send(ctx, address) }}},
	}
	switch store := v.Seen.Store; {
	case store.Leaderless:
		o.Deferred, o.WaitsFor = true, "a controller, such as that of `ckecli wait`"
	case busy && kept != nil && kept.Mark.Vital == store.Mark.Vital && !kept.Time.After(v.Now) && v.Now.Sub(kept.Time) < pace:
		o.WaitsFor, o.Until, o.Settling = "a pause in the other work", kept.Time.Add(pace), true
	}
	return o
}

func drop(n *plan.Node) plan.Operation {
	address := n.Address
	return plan.Operation{
		ID: "store-copy/" + address, Name: "store-copy-delete", Summary: "delete the copy of the store on " + n.Name(),
		Reason: "it is no longer a control plane", Address: address,
		Steps: []plan.Step{{Name: "delete-copy", Run: func(ctx context.Context, w plan.World) error { return w.Copies.Delete(ctx, address) }}},
	}
}
