package queue

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/defaults"
	"github.com/slipway-k8s/slipway/op/plan"
)

func decideRepairs(v *plan.View, p *plan.Plan, busy *workload) {
	var waiting []*repair
	earlier := map[string]int64{}
	for _, stored := range v.State.Repairs.Entries() {
		e := stored.Entry
		if e.Finished() && !e.Deleted {
			continue
		}
		r, unknown := newRepair(v, stored, busy)
		first, repeated := earlier[e.Address]
		if !repeated && unknown == nil {
			earlier[e.Address] = e.Index
		}
		switch {
		case e.Deleted:
			r.Name, r.Summary, r.Reason = "repair-dequeue", "take "+r.name()+" off the repair queue", "its entry was deleted"
			r.Steps = []plan.Step{swapStep("remove-entry", stored.Goes())}
		case unknown != nil:
			r.fail(unknown.Error())
		case repeated && !e.UnderWay():
			r.WaitsFor = fmt.Sprintf("entry %d, which is for the same machine", first)
		case r.verdict.Passed:
			r.succeed()
		case e.Step < 0 || e.Step >= len(r.procedure.RepairSteps):
			r.fail("no step is left, and the health check does not pass")
		case e.StepStatus == slipway.StepWatching && e.Stage != slipway.StageDue:
			r.watch()
		case e.UnderWay():
			r.goOn()
		case v.State.Repairs.Disabled:
			r.Deferred, r.WaitsFor = true, "`ckecli repair-queue enable`"
		case awaitBackOff(v, &r.Operation, e.QueueProgress):
		default:
			waiting = append(waiting, r)
			continue
		}
		p.Add(r.Operation)
	}

	slices.SortStableFunc(waiting, func(a, b *repair) int { return cmp.Compare(a.rank(), b.rank()) })
	// Slots that are only promised here hold up no reboot.
	taken := slices.Clone(busy.repairing)
	for _, r := range waiting {
		switch r.WaitsFor = r.obstacle(); {
		case r.WaitsFor != "":
		case len(taken) >= orDefault(v.Cluster.Repair.MaxConcurrentRepairs, defaults.ConcurrentRepairs):
			r.WaitsFor = "the repair of " + v.NameOf(taken[0])
		case r.verdict.Began.IsZero():
			// A healthy machine is never repaired.
			r.WaitsFor, taken = "its health check", append(taken, r.Address)
		default:
			r.start()
			taken = append(taken, r.Address)
		}
		p.Add(r.Operation)
	}
}

// rank lets a repair that has begun go on first, and then control planes.
func (r *repair) rank() (rank int) {
	if r.entry.Entry.Status == slipway.RepairQueued {
		rank += 2
	}
	if !isControlPlane(r.node) {
		rank++
	}
	return rank
}
