package sim

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/queue"
)

// checkCommand is for a reboot or a repair command that is about to run.
func (r *run) checkCommand(h *host) {
	w, what, drained := r.w, r.ID, true
	for _, e := range r.view.State.Repairs.Entries() {
		if queue.RepairID(e.Entry) == r.ID {
			procedure, _ := r.view.Cluster.Repair.FindOperation(e.Entry.MachineType, e.Entry.Operation)
			what, drained = fmt.Sprint(r.ID, " step ", e.Entry.Step), procedure.RepairSteps[e.Entry.Step].NeedDrain
		}
	}
	if w.ledger.commands[what]++; w.ledger.commands[what] > 1 {
		w.breaks(keepsQueues, "the command of %s runs twice", what)
	}
	// A Node that the plan did not know of is a new one, of a host that has only just come back into the file.
	if n := w.kube.node(h.name); drained && r.view.Node(h.address) != nil && n != nil && n.UID == r.view.Seen.Kube.Nodes[h.name].UID && !n.drained {
		w.breaks(keepsQueues, "%s goes down without a drain", h.name)
	}
	if r.Queue == "reboot" && r.Outage == "" && !r.surprised() && r.view.Node(h.address).Report() != nil && (w.etcd.serves(h) || h.healthy(service.APIServer)) {
		w.breaks(keepsServing, "%s is rebooted while it serves etcd or the API", h.name)
	}
	others := filter(w.etcd.voters(), func(m *member) bool { return m.host != h && m.inSync })
	if w.etcd.serves(h) && r.Outage == "" && !r.surprised() && len(others) < majority(len(w.etcd.voters())) {
		w.breaks(keepsServing, "a command is run for %s, on which etcd's quorum depends", h.name)
	}
}

// checkQueues is for a leader's change of the queues.
func (r *run) checkQueues(before, after *state.State) {
	w := r.w
	stays := map[int64]bool{}
	var workers, controlPlanes []string
	count := func(address string) {
		if n, _ := r.view.Cluster.FindNode(address); !n.ControlPlane {
			workers = append(workers, address)
		} else if !slices.Contains(controlPlanes, address) {
			controlPlanes = append(controlPlanes, address)
		}
	}
	for _, e := range after.Reboots.Entries() {
		stays[e.Entry.Index] = true
		if w.ledger.cancelled[e.Entry.Index] && e.Entry.Status != slipway.RebootCancelled {
			w.breaks(keepsQueues, "the cancel of entry %d is lost", e.Entry.Index)
		}
		if e.Entry.UnderWay() {
			count(e.Entry.Node)
		}
	}
	if most := r.view.Cluster.Reboot.MaxConcurrentReboots; r.Name == "reboot-drain-start" && (len(workers) > *most || len(controlPlanes) > 0 && len(workers) > 0) {
		w.breaks(keepsQueues, "%v and %v reboot together", controlPlanes, workers)
	}
	var repaired []string
	for _, e := range after.Repairs.Entries() {
		if e.Entry.UnderWay() {
			if count(e.Entry.Address); slices.Contains(repaired, e.Entry.Address) || len(repaired) >= *r.view.Cluster.Repair.MaxConcurrentRepairs {
				w.breaks(keepsQueues, "%s is repaired together with %v", e.Entry.Address, repaired)
			}
			repaired = append(repaired, e.Entry.Address)
		}
	}
	// An edit may make a control plane of a machine whose entry is under way. Only what begins is the queues' choice.
	if len(controlPlanes) > 1 && beginsAny(before, after) {
		w.breaks(keepsQueues, "the queues work on the control planes %v together", controlPlanes)
	}

	for _, stored := range before.Reboots.Entries() {
		e, h := stored.Entry, w.host(stored.Entry.Node)
		if _, wanted := r.view.Cluster.FindNode(e.Node); stays[e.Index] || e.Status == slipway.RebootCancelled || !wanted {
			continue
		}
		if e.Status != slipway.RebootRebooting || h.bootedAt.Before(e.LastTransitionTime) {
			w.breaks(keepsQueues, "entry %d leaves the queue, and %s has not booted", e.Index, h.name)
		}
	}
}

// checkUncordon is for a cordon that is about to be lifted.
func (r *run) checkUncordon(n *kubeNode) {
	h := r.w.host(r.Address)
	if seen := r.view.Node(h.address).Report(); seen == nil || !r.view.Seen.Kube.Nodes[n.name].Ready || n.BootID != seen.Host.BootID && !h.off && h.look().Host.BootID == seen.Host.BootID {
		r.w.breaks(keepsQueues, "%s is uncordoned before it is Ready", n.name)
	}
}

// beginsAny reports whether a write begins an entry of either queue, even if it ends another.
func beginsAny(before, after *state.State) bool {
	earlier := underWay(before)
	return slices.ContainsFunc(underWay(after), func(id string) bool { return !slices.Contains(earlier, id) })
}

func underWay(s *state.State) (ids []string) {
	for _, e := range s.Reboots.Entries() {
		if e.Entry.UnderWay() {
			ids = append(ids, queue.RebootID(e.Entry))
		}
	}
	for _, e := range s.Repairs.Entries() {
		if e.Entry.UnderWay() {
			ids = append(ids, queue.RepairID(e.Entry))
		}
	}
	return ids
}
