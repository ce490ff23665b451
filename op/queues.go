package op

import (
	"cmp"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/queue"
)

// describeQueues lists the entries, each with what its difference says of it.
func describeQueues(v *plan.View, status *slipway.ClusterStatus) {
	reasons := map[string]string{}
	for _, d := range status.Plan {
		switch {
		case d.Queue == "":
		case d.State == slipway.DifferenceFailed || d.State == slipway.DifferenceRetrying:
			reasons[d.ID] = d.Error
		case d.WaitsFor != "":
			reasons[d.ID] = "waits for " + d.WaitsFor
		default:
			reasons[d.ID] = cmp.Or(d.Error, "now: "+d.Summary)
		}
	}
	status.RebootQueue.Enabled, status.RepairQueue.Enabled = !v.State.Reboots.Disabled, !v.State.Repairs.Disabled
	for _, stored := range v.State.Reboots.Entries() {
		e := stored.Entry
		e.Reason = cmp.Or(reasons[queue.RebootID(e)], e.Reason)
		status.RebootQueue.Entries = append(status.RebootQueue.Entries, e)
	}
	for _, stored := range v.State.Repairs.Entries() {
		e := stored.Entry
		// The operation that stored the outcome may not have ended yet, and must not hide it.
		if !e.Finished() {
			e.Reason = cmp.Or(reasons[queue.RepairID(e)], e.Reason)
		}
		status.RepairQueue.Entries = append(status.RepairQueue.Entries, e)
	}
}
