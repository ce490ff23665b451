package queue

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/defaults"
	"github.com/slipway-k8s/slipway/op/plan"
)

func decideReboots(v *plan.View, p *plan.Plan, busy *workload) {
	queue := v.State.Reboots
	if running := !queue.Disabled && queue.Len() > 0; running != v.State.RebootsRunning() {
		p.Add(plan.Operation{
			ID: "reboot/running", Queue: "reboot", Name: "reboot-set-running", Summary: "note whether the reboot queue runs", Reason: "that has changed",
			Steps: []plan.Step{swapStep("record-flag", v.State.SetRebootsRunning(running))},
		})
	}
	var workers, controlPlanes []*reboot
	earlier := map[string]int64{}
	for _, stored := range queue.Entries() {
		r := newReboot(v, stored, busy)
		e := stored.Entry
		first, repeated := earlier[e.Node]
		if !repeated {
			earlier[e.Node] = e.Index
		}
		switch {
		case e.Status == slipway.RebootCancelled:
			r.dequeue("reboot-cancel", "it was cancelled")
		case r.node == nil:
			r.dequeue("reboot-dequeue", "it is not in the cluster")
		case e.Status == slipway.RebootRebooting:
			r.awaitReturn()
		case e.Status == slipway.RebootDraining:
			r.goOn()
		case queue.Disabled:
			r.Deferred, r.WaitsFor = true, "`ckecli reboot-queue enable`"
		case repeated:
			r.WaitsFor = fmt.Sprintf("entry %d, which is for the same node", first)
		case awaitBackOff(v, &r.Operation, e.QueueProgress):
		case isControlPlane(r.node):
			controlPlanes = append(controlPlanes, r)
			continue
		default:
			workers = append(workers, r)
			continue
		}
		p.Add(r.Operation)
	}

	// Workers go first. One that cannot go now holds nobody up.
	stop := cmp.Or(v.NeedsKube(), tooManyUnreachable(v))
	for _, r := range slices.Concat(workers, controlPlanes) {
		if r.WaitsFor = cmp.Or(stop, r.turn()); r.WaitsFor == "" {
			r.WaitsFor = r.obstacle()
		}
		if r.WaitsFor == "" {
			r.start()
			busy.rebooting = append(busy.rebooting, r.Address)
		}
		p.Add(r.Operation)
	}
}

// tooManyUnreachable stops new reboots while the fleet is in trouble, perhaps because of the earlier ones.
func tooManyUnreachable(v *plan.View) string {
	var names []string
	for _, n := range v.Nodes {
		if n.Report() == nil && !n.Leaving && !n.Rebooting && managed(n) {
			names = append(names, n.Name())
		}
	}
	if most := v.State.Constraints.MaximumUnreachableNodesForReboot; len(names) > most {
		return fmt.Sprintf("unreachable nodes such as %s to answer (%d do not, and maximum-unreachable-nodes-for-reboot is %d)", names[0], len(names), most)
	}
	return ""
}

// turn names the reboots that this one must wait for, or is empty.
func (r *reboot) turn() string {
	going := r.busy.rebooting
	if len(going) == 0 {
		return ""
	}
	first := r.view.Node(going[0])
	ahead := "the reboot of " + r.view.NameOf(going[0])
	switch key := r.settings.TopologyKey; {
	case isControlPlane(r.node) || first == nil || len(going) >= orDefault(r.settings.MaxConcurrentReboots, defaults.ConcurrentReboots):
		return ahead
	case slices.ContainsFunc(going, func(address string) bool { return isControlPlane(r.view.Node(address)) }):
		return ahead
	case key != "" && r.place(first) != r.place(r.node):
		return fmt.Sprintf("the reboots where %s is %q", key, r.place(first))
	}
	return ""
}

// place is a node's rack or zone. Each node without one is a place of its own.
func (r *reboot) place(n *plan.Node) string {
	key := r.settings.TopologyKey
	return cmp.Or(n.Labels[key], r.view.Seen.Kube.Nodes[n.Name()].Marks.Labels[key], "unset on "+n.Name())
}
