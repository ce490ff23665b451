package plan

import "github.com/slipway-k8s/slipway/internal/agentapi"

// RestoreMarks are zero while the node is unknown.
func (n *Node) RestoreMarks() agentapi.RestoreMarks {
	if n.Report() == nil {
		return agentapi.RestoreMarks{}
	}
	return n.Report().Restore
}

// HoldsOldEtcd reports whether the node may belong to an etcd that a restore has replaced. No client is sent there.
func (v *View) HoldsOldEtcd(n *Node) bool {
	return v.State.HoldsOldEtcd(n.Address, n.RestoreMarks().Cleared)
}
