package op

import (
	"cmp"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/queue"
)

// describeQueues lists the entries, each with what its difference says of it.
func describeQueues(v *plan.View, p *plan.Plan, status *slipway.ClusterStatus) {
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
	waits := map[string]string{}
	for _, o := range p.Operations {
		if o.Queue != "" {
			waits[o.ID] = o.WaitsFor
		}
	}
	reason := func(id string, e slipway.QueueProgress) string {
		// The operation that stored a back-off may not have ended yet, and must not hide its cause.
		if v.Now.Before(e.DrainBackOffExpire) && waits[id] != "" {
			return "waits for " + waits[id]
		}
		return cmp.Or(reasons[id], e.Reason)
	}
	status.RebootQueue.Enabled, status.RepairQueue.Enabled = !v.State.Reboots.Disabled, !v.State.Repairs.Disabled
	for _, stored := range v.State.Reboots.Entries() {
		e := stored.Entry
		e.Reason = reason(queue.RebootID(e), e.QueueProgress)
		status.RebootQueue.Entries = append(status.RebootQueue.Entries, e)
	}
	for _, stored := range v.State.Repairs.Entries() {
		e := stored.Entry
		// The operation that stored the outcome may not have ended yet, and must not hide it.
		if !e.Finished() {
			e.Reason = reason(queue.RepairID(e), e.QueueProgress)
		}
		status.RepairQueue.Entries = append(status.RepairQueue.Entries, e)
	}
}
