package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/plan"
)

// forgetAfter is how long Slipway keeps trying to clean a machine that left without answering.
const forgetAfter = 24 * time.Hour

// leave takes a machine out: drain it, wipe it, delete its Node, forget it. One that does not
// answer loses its Node all the same, and is wiped if it comes back in time.
func leave(v *plan.View, p *plan.Plan, n *plan.Node, newcomer string) {
	o := operation(n, "leave", "remove-node", "remove "+n.Name(), "it is no longer in the cluster file")
	o.Claims = []plan.Claim{plan.NodeClaim(n.Address)}
	o.Steps = []plan.Step{plan.StillWanted(v)}
	detached, reachable := !n.Member.DetachedAt.IsZero(), n.Report() != nil
	if n.Seen.Connecting {
		o.WaitsFor = "SSH"
	} else if n.Seen.NoAgent {
		o.WaitsFor = "a cke-node that can wipe it"
	}

	object, registered := v.Seen.Kube.Nodes[n.Name()]
	registered = registered && !detached
	if !detached {
		o.Destructive = fmt.Sprintf("%s is drained, and loses its pods, its keys and its Node object", n.Name())
		o.WaitsFor = cmp.Or(o.WaitsFor, etcd.Holds(v, n), n.Outlives(service.APIServer, service.ControllerManager, service.Scheduler))
		if v.Built() {
			o.WaitsFor = cmp.Or(o.WaitsFor, v.NeedsKube(), newcomer)
		}
	}
	if registered {
		o.Claims = append(o.Claims, plan.Claim{Name: "drain", Limit: v.MaxConcurrentUpdates})
		o.Steps = append(o.Steps, Drain(DrainPolicy(v, n), object.Unschedulable), plan.StillWanted(v))
	}
	if reachable {
		for _, name := range service.All {
			o.Claims = append(o.Claims, plan.ServiceClaim(name, n.Address))
		}
		address := n.Address
		o.Steps = slices.Concat(o.Steps, etcd.CheckReleased(v, n), []plan.Step{{Name: "wipe", Run: func(ctx context.Context, w plan.World) error {
			return w.Nodes.Node(address).Reset(ctx)
		}}})
	}
	if registered {
		o.Steps = append(o.Steps, deleteNode(n.Name(), object.UID))
	}

	last := state.DeleteMember(n.Address)
	switch {
	case reachable || n.Seen.Foreign || detached && v.Now.Sub(n.Member.DetachedAt) > forgetAfter:
	case detached:
		o.Summary, o.Reason = "wipe "+n.Name(), "it left the cluster without answering, and still holds its keys"
		o.Deferred, o.WaitsFor = true, fmt.Sprintf("it to answer before %s, when it is forgotten", n.Member.DetachedAt.Add(forgetAfter).UTC().Format(time.RFC3339))
	default:
		member := n.Member
		member.ControlPlane, member.DetachedAt = false, v.Now
		last = state.PutMember(member)
	}
	changes := []state.Change{last}
	for _, name := range service.All {
		slot := state.Slot{Service: name, Address: n.Address}
		if _, attempted := v.State.Attempts[slot]; attempted {
			changes = append(changes, state.DeleteAttempt(slot))
		}
	}
	o.Steps = append(o.Steps, plan.StillWanted(v), plan.Record("record-departure", changes...))
	p.Add(o)
}

// DrainPolicy protects what a reboot would, and never gives up.
func DrainPolicy(v *plan.View, n *plan.Node) eviction.Policy {
	return eviction.Policy{
		Node: n.Name(), ProtectedNamespaces: v.Cluster.Reboot.ProtectedNamespaces, ProtectedJobPods: v.Cluster.Reboot.ProtectedJobPods,
		Unreachable: n.Unreachable(), Limit: eviction.Slice, Patience: eviction.Slice,
	}
}

// Drain goes on emptying a node for a while. Once that has begun, a dry run would only hold up the pods that can go.
func Drain(policy eviction.Policy, begun bool) plan.Step {
	return plan.Step{Name: "drain", Run: func(ctx context.Context, w plan.World) error {
		if !begun {
			if err := cmp.Or(w.Kube.Cordon(ctx, policy.Node), w.Kube.TryDrain(ctx, policy)); err != nil {
				return err
			}
		}
		return w.Kube.Drain(ctx, policy)
	}}
}

// firstNewcomer names a machine that is about to offer room for the pods of those that leave, or is empty.
func firstNewcomer(v *plan.View, held map[string]bool) string {
	if len(v.Nodes) == len(v.Cluster.Nodes) {
		return ""
	}
	for _, n := range v.Nodes[:len(v.Cluster.Nodes)] {
		_, registered := v.Seen.Kube.Nodes[n.Name()]
		if !registered && n.Report() != nil && !held[n.Name()] && v.Manages(n, v.Cluster.Options.Kubelet.ManagementState) {
			return n.Name() + " to join"
		}
	}
	return ""
}
