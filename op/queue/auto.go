package queue

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/defaults"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// sameOutage is how soon after a repair an outage must begin to count as the one that the repair did not end.
const sameOutage = time.Minute

// Unattended lists the nodes whose outages are to be timed: all but those that a queue is seeing to.
// So the time starts anew after a reboot's allowance, and when a repair ends or is deleted.
func Unattended(s *state.State, now time.Time) []slipway.Node {
	attended := map[string]bool{}
	grace := max(plan.ReturnWithin, seconds(&s.Constraints.WaitSecondsToRepairRebooting, 0))
	for _, stored := range s.Reboots.Entries() {
		if e := stored.Entry; e.Status == slipway.RebootRebooting && now.Sub(e.LastTransitionTime) < grace {
			attended[e.Node] = true
		}
	}
	for _, stored := range s.Repairs.Entries() {
		if e := stored.Entry; !e.Finished() {
			attended[e.Address] = true
		}
	}
	if len(attended) == 0 {
		return s.Cluster.Nodes
	}
	return slices.DeleteFunc(slices.Clone(s.Cluster.Nodes), func(n slipway.Node) bool { return attended[n.Address] })
}

// decideAutoRepair queues a repair for each node that stays down, unless so many have failed that the fault is probably not theirs.
func decideAutoRepair(v *plan.View, p *plan.Plan) {
	auto := v.Cluster.Repair.AutoRepair
	if auto == nil || v.State.AutoRepairDisabled || !v.Built() {
		return
	}
	lastEntry := map[string]slipway.RepairEntry{}
	for _, stored := range v.State.Repairs.Entries() {
		lastEntry[stored.Entry.Address] = stored.Entry
	}
	after, most := seconds(auto.AfterSeconds, defaults.AutoRepairAfterSeconds), orDefault(auto.MaxFailedNodes, max(len(v.Cluster.Nodes)/5, 1))
	var down []*plan.Node
	failed := 0
	for _, n := range v.Nodes {
		_, isDown := v.Seen.Outages.Nodes[n.Address]
		e, queued := lastEntry[n.Address]
		switch {
		case !n.Enrolled || n.Leaving || !managed(n):
		case queued && !e.Finished():
			failed++
		case isDown:
			down, failed = append(down, n), failed+1
		case v.Now.Sub(v.Seen.Outages.Recovered[n.Address]) < after:
			// Or after a power cut, the last node to boot would be repaired the moment that the others are back.
			failed++
		}
	}

	for _, n := range down {
		since := v.Seen.Outages.Nodes[n.Address]
		o := plan.Operation{
			ID: "auto-repair/" + n.Address, Queue: "repair", Name: "repair-enqueue", Summary: "queue a repair of " + n.Name(), Address: n.Address,
			Reason: "it has been unreachable or not Ready since " + clockTime(since), Phase: slipway.PhaseRepairMachines,
			Until: since.Add(after), Claims: []plan.Claim{slots},
		}
		machineType := cmp.Or(n.Labels[auto.MachineTypeLabel], auto.MachineType)
		_, unknown := v.Cluster.Repair.FindOperation(machineType, auto.Operation)
		last, queued := lastEntry[n.Address]
		switch room := v.State.Constraints.MaximumRepairQueueEntries; {
		case failed > most:
			o.WaitsFor = fmt.Sprintf("fewer nodes to fail: automatic repair stands down, since %d are down or just were, and max_failed_nodes is %d", failed, most)
			o.Until = v.Now.Add(max(after/10, time.Second))
		case v.Now.Before(o.Until):
			o.WaitsFor = "it to stay so until " + clockTime(o.Until)
		case queued && (last.Status == slipway.RepairFailed || since.Sub(last.LastTransitionTime) < sameOutage):
			o.Problem = fmt.Sprintf("its last repair did not help; to allow another, run `ckecli repair-queue delete %d`", last.Index)
		case unknown != nil:
			o.Problem = unknown.Error()
		case room > 0 && v.State.Repairs.Len() >= room:
			o.WaitsFor = fmt.Sprintf("room in the repair queue: maximum-repair-queue-entries is %d, and finished entries count", room)
		default:
			entry := slipway.RepairEntry{Address: n.Address, Nodename: n.Name(), MachineType: machineType, Operation: auto.Operation}
			o.Steps = []plan.Step{plan.StillWanted(v), swapStep("add-entry", v.State.AddRepair(entry)...)}
		}
		p.Add(o)
	}
}
