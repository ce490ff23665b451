package plan

import (
	"time"

	"github.com/slipway-k8s/slipway"
)

// ReturnWithin is how long a node may take over a reboot before that is reported.
const ReturnWithin = 10 * time.Minute

// noteQueues tells each node what the queues are doing with it.
func (v *View) noteQueues() {
	for _, stored := range v.State.Reboots.Entries() {
		e, n := stored.Entry, v.Node(stored.Entry.Node)
		if n == nil || n.Leaving || !e.UnderWay() {
			continue
		}
		n.Rebooting, n.KeptCordoned = true, true
		going := e.Status == slipway.RebootRebooting && (e.Stage == slipway.StageStarted || e.Stage == slipway.StageDone)
		n.Resting = going && v.Now.Sub(e.LastTransitionTime) < ReturnWithin && (n.Report() == nil || n.Report().Host.BootID == e.BootID)
	}
	for _, stored := range v.State.Repairs.Entries() {
		e, n := stored.Entry, v.Node(stored.Entry.Address)
		// Between two steps the cordon stays, unless the next one is held up.
		betweenSteps := e.Status == slipway.RepairProcessing && !v.State.Repairs.Disabled && !v.Now.Before(e.DrainBackOffExpire)
		if n != nil && (e.UnderWay() || betweenSteps) {
			n.KeptCordoned = true
		}
	}
}

// IsReady reports whether the node's Node is Ready. After a quick reboot it still says so from before, which does not count.
func (v *View) IsReady(n *Node) bool {
	object := v.Seen.Kube.Nodes[n.Name()]
	return object.Ready && n.Report() != nil && (object.BootID == "" || object.BootID == n.Report().Host.BootID)
}
