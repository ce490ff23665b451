package op

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/upgrade"
)

// mostErrors bounds the lists of errors, since in a fleet they tend to be all alike. The plan has them all.
const mostErrors = 5

// inState counts the differences in those states, and returns the first few, by the order of the states.
func inState(status slipway.ClusterStatus, states ...slipway.DifferenceState) (first []slipway.Difference, count int) {
	for _, state := range states {
		for i := range status.Plan {
			if status.Plan[i].State != state {
				continue
			}
			if count++; count <= mostErrors {
				first = append(first, status.Plan[i])
			}
		}
	}
	return first, count
}

func taskSummary(status slipway.ClusterStatus) string {
	first, open := inState(status, slipway.DifferenceRunning, slipway.DifferenceReady, slipway.DifferenceRetrying, slipway.DifferenceFailed, slipway.DifferenceWaiting)
	switch deferred := len(status.Plan) - open; {
	case status.Paused:
		return fmt.Sprintf("paused, with %d to do", open)
	case open == 1:
		return fmt.Sprintf("%s (%s)", first[0].Summary, first[0].State)
	case open > 1:
		return fmt.Sprintf("%s (%s), and %d more", first[0].Summary, first[0].State, open-1)
	case deferred > 0:
		return fmt.Sprintf("converged, with %d deferred", deferred)
	}
	return "converged"
}

func conditions(v *plan.View, p *plan.Plan, status slipway.ClusterStatus, earlier []slipway.Condition) []slipway.Condition {
	all := []slipway.Condition{available(v, status), progressing(status), failing(status), migrating(status, p.Migrations)}
	for i := range all {
		c := &all[i]
		if v.Cluster.ManagementState == slipway.Unmanaged {
			c.Status, c.Reason, c.Message = slipway.ConditionUnknown, "Unmanaged", ""
		}
		c.LastTransitionTime = v.Now.UTC()
		if j := slices.IndexFunc(earlier, func(e slipway.Condition) bool { return e.Type == c.Type && e.Status == c.Status }); j >= 0 {
			c.LastTransitionTime = earlier[j].LastTransitionTime
		}
	}
	return all
}

func available(v *plan.View, status slipway.ClusterStatus) slipway.Condition {
	c := slipway.Condition{Type: slipway.ConditionAvailable, Status: slipway.ConditionFalse}
	ready := fmt.Sprintf("%d of %d nodes are Ready", status.Kubernetes.ReadyNodes, len(v.Cluster.Nodes))
	switch {
	case !v.Built():
		c.Reason, c.Message = "NotBuilt", "etcd has not been created yet"
	case !slices.ContainsFunc(v.Hosts, func(n *plan.Node) bool { return n.Report() != nil }):
		c.Status, c.Reason, c.Message = slipway.ConditionUnknown, "NoData", "no control plane answers over SSH"
	case !status.Etcd.Healthy:
		c.Reason, c.Message = "EtcdUnavailable", status.Etcd.Message
	case !status.Kubernetes.ControlPlaneReady:
		c.Reason, c.Message = "ControlPlaneNotReady", cmp.Or(status.Kubernetes.Unknown, "the controller manager has not begun its work")
	case !status.Ready:
		c.Reason, c.Message = "NodesNotReady", ready
	default:
		c.Status, c.Reason, c.Message = slipway.ConditionTrue, "AsExpected", ready
	}
	return c
}

func progressing(status slipway.ClusterStatus) slipway.Condition {
	c := slipway.Condition{Type: slipway.ConditionProgressing, Status: slipway.ConditionFalse, Message: status.TaskSummary}
	_, failed := inState(status, slipway.DifferenceFailed)
	_, active := inState(status, slipway.DifferenceRunning, slipway.DifferenceReady, slipway.DifferenceRetrying)
	switch {
	case status.Converged && active == 0:
		c.Reason = "AsExpected"
	case status.Paused:
		c.Reason = "Paused"
	case active == 0 && failed > 0:
		c.Reason = "Blocked"
	default:
		c.Status, c.Reason = slipway.ConditionTrue, "Converging"
	}
	return c
}

func failing(status slipway.ClusterStatus) slipway.Condition {
	failed, count := inState(status, slipway.DifferenceFailed)
	if len(failed) == 0 && status.Sabakan != nil && len(status.Sabakan.Refused) > 0 {
		return slipway.Condition{Type: slipway.ConditionFailing, Status: slipway.ConditionTrue, Reason: "InventoryRefused", Message: strings.Join(status.Sabakan.Refused, "\n")}
	}
	if len(failed) == 0 && status.Backup != nil && status.Backup.Failures > 0 {
		return slipway.Condition{Type: slipway.ConditionFailing, Status: slipway.ConditionTrue, Reason: "BackupFailed", Message: status.Backup.Error}
	}
	if len(failed) == 0 {
		return slipway.Condition{Type: slipway.ConditionFailing, Status: slipway.ConditionFalse, Reason: "AsExpected"}
	}
	var lines []string
	for _, d := range failed {
		lines = append(lines, d.Summary+": "+d.Error)
	}
	if count > mostErrors {
		lines = append(lines, fmt.Sprintf("and %d more", count-mostErrors))
	}
	reason := "OperationFailed"
	if failed[0].Operation == "node-connect" {
		reason = "NodeUnreachable"
	}
	return slipway.Condition{Type: slipway.ConditionFailing, Status: slipway.ConditionTrue, Reason: reason, Message: strings.Join(lines, "\n")}
}

func migrating(status slipway.ClusterStatus, migrations []plan.Migration) slipway.Condition {
	// A node that was off during an upgrade catches up after its end.
	if status.TargetVersion != nil && !slices.ContainsFunc(migrations, func(m plan.Migration) bool { return m.Reason == upgrade.Reason }) {
		migrations = append(slices.Clip(migrations), plan.Migration{
			Reason:   upgrade.Reason,
			Progress: fmt.Sprintf("from %s to %s: %d nodes have moved", status.CurrentVersion.Version, status.TargetVersion.Version, status.TargetVersion.UpdatedReplicas),
		})
	}
	if len(migrations) == 0 {
		return slipway.Condition{Type: slipway.ConditionMigrating, Status: slipway.ConditionFalse, Reason: "AsExpected"}
	}
	var lines []string
	for _, m := range migrations {
		lines = append(lines, m.Progress)
	}
	return slipway.Condition{Type: slipway.ConditionMigrating, Status: slipway.ConditionTrue, Reason: migrations[0].Reason, Message: strings.Join(lines, "\n")}
}
