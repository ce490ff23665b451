package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/defaults"
	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/controlplane"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

// reboot is one entry, and the operation that is being made for it.
type reboot struct {
	plan.Operation
	entry    *cursor[slipway.RebootEntry]
	view     *plan.View
	settings slipway.Reboot
	busy     *workload
	// node is nil if the address is not in the cluster file.
	node *plan.Node
}

// RebootID is the ID of an entry's difference.
func RebootID(e slipway.RebootEntry) string { return fmt.Sprint("reboot/", e.Index) }

func newReboot(v *plan.View, stored state.Stored[slipway.RebootEntry], busy *workload) *reboot {
	e := stored.Entry
	return &reboot{
		entry: &cursor[slipway.RebootEntry]{stored}, view: v, settings: v.Cluster.Reboot, busy: busy, node: member(v, e.Node),
		Operation: plan.Operation{
			ID: RebootID(e), Queue: "reboot", Name: "reboot-wait", Summary: "reboot " + v.NameOf(e.Node),
			Reason: fmt.Sprintf("entry %d is %s", e.Index, e.Status), Address: e.Node, Phase: slipway.PhaseRebootNodes,
		},
	}
}

func (r *reboot) dequeue(name, reason string) {
	r.Name, r.Summary, r.Reason = name, "take "+r.view.NameOf(r.Address)+" off the reboot queue", reason
	r.Steps = []plan.Step{swapStep("remove-entry", r.entry.Goes())}
}

// obstacle names what keeps the node from being rebooted now, whatever its turn, or is empty.
func (r *reboot) obstacle() string {
	n := r.node
	switch {
	case !managed(n):
		return "its management_state to be Managed"
	case slices.Contains(r.busy.repairing, n.Address):
		return "its repair"
	case n.Upgrading && !n.Rebooting:
		return "the upgrade of its kubelet"
	case n.Seen.Foreign || len(r.settings.RebootCommand) == 0 && !n.Claimed():
		return "an SSH connection to it"
	case !isControlPlane(n):
		return ""
	}
	api, member := r.guards()
	return cmp.Or(r.busy.otherControlPlane(r.view, n.Address), etcd.OthersLag(r.view, n), member.WaitsFor, api.WaitsFor)
}

// guards protect what a control plane serves. One that does not answer is not known to serve anything.
func (r *reboot) guards() (api, member rollout.Guard) {
	if r.node.Has(service.APIServer) {
		api = controlplane.Guard(r.view)(r.node)
	}
	return api, etcd.GuardMachine(r.view, r.node)
}

func (r *reboot) drain() drain {
	s := r.settings
	return drain{
		policy: eviction.Policy{
			Node: r.node.Name(), Unreachable: r.node.Unreachable(), Interval: seconds(s.EvictInterval, 0),
			ProtectedNamespaces: s.ProtectedNamespaces, ProtectedJobPods: s.ProtectedJobPods,
		},
		timeout: seconds(s.EvictionTimeoutSeconds, defaults.EvictionSeconds), retries: s.EvictRetries, began: r.entry.Entry.LastTransitionTime,
		giveUp: func(ctx context.Context, w plan.World, why string) error {
			return r.entry.edit(ctx, w, func(e *slipway.RebootEntry, now time.Time) {
				e.Status = slipway.RebootQueued
				backOff(&e.QueueProgress, now, why)
			})
		},
	}
}

// start takes a slot.
func (r *reboot) start() {
	r.Name, r.Summary = "reboot-drain-start", "cordon "+r.node.Name()+" for its reboot"
	r.Claims = []plan.Claim{slots, plan.NodeClaim(r.Address)}
	r.Steps = append([]plan.Step{plan.StillWanted(r.view), r.entry.editStep("record-draining", func(e *slipway.RebootEntry, now time.Time) {
		e.Status, e.LastTransitionTime, e.Stage, e.Reason = slipway.RebootDraining, now, "", ""
		e.WasReady = r.view.Seen.Kube.Nodes[r.node.Name()].Ready
	})}, r.dryRun()...)
}

func (r *reboot) dryRun() []plan.Step {
	return []plan.Step{r.drain().dryRun(), r.entry.editStep("record-tried", func(e *slipway.RebootEntry, _ time.Time) { e.Stage = slipway.StageEvicting })}
}

// goOn takes an entry from draining to rebooting.
func (r *reboot) goOn() {
	name := r.node.Name()
	switch {
	case r.view.State.Reboots.Disabled || !managed(r.node):
		r.Name, r.Summary, r.Reason = "reboot-drain-stop", "stop draining "+name, "the queue is disabled, or the node is not Managed"
		r.Steps = []plan.Step{r.entry.editStep("record-queued", func(e *slipway.RebootEntry, now time.Time) {
			e.Status, e.LastTransitionTime, e.Stage = slipway.RebootQueued, now, ""
		})}
		return
	case r.entry.Entry.Stage == slipway.StageDue && !schedulable(r.view, r.node):
		r.execute()
	case r.entry.Entry.Stage != slipway.StageEvicting:
		r.Name, r.Summary, r.WaitsFor = "reboot-drain", "cordon "+name+" for its reboot", r.view.NeedsKube()
		r.Claims, r.Steps = []plan.Claim{plan.NodeClaim(r.Address)}, r.dryRun()
	default:
		r.Name, r.Summary, r.WaitsFor = "reboot-drain", "drain "+name+" for its reboot", r.view.NeedsKube()
		r.Claims = []plan.Claim{plan.NodeClaim(r.Address)}
		r.Steps = []plan.Step{
			swapStep("check-entry", r.entry.Stays()), r.drain().evict(),
			{Name: "delete-daemonset-pods", Run: func(ctx context.Context, w plan.World) error {
				if err := w.Kube.RenewDaemonPods(ctx, name); err != nil {
					w.Note(err.Error()) // They would only stay out of date.
				}
				return nil
			}},
			r.entry.editStep("record-drained", func(e *slipway.RebootEntry, _ time.Time) { e.Stage = slipway.StageDue }),
		}
	}
	if r.Until = r.drain().deadline(); r.WaitsFor != "" && !r.view.Now.Before(r.Until) {
		r.drain().timeOut(&r.Operation)
	}
}

// execute takes a control plane out of service, and has the node reboot.
func (r *reboot) execute() {
	v, n := r.view, r.node
	r.Name, r.WaitsFor = "reboot-reboot", r.obstacle()
	r.Claims = []plan.Claim{plan.NodeClaim(n.Address)}
	for _, name := range service.All {
		r.Claims = append(r.Claims, plan.ServiceClaim(name, n.Address))
	}
	r.Steps = []plan.Step{plan.StillWanted(v), swapStep("check-entry", r.entry.Stays())}
	if isControlPlane(n) {
		r.withdraw()
	}
	bootID := ""
	if n.Report() != nil {
		bootID = n.Report().Host.BootID
		r.Steps = append(r.Steps, plan.Step{Name: "check-boot", Run: func(ctx context.Context, w plan.World) error {
			if report, err := w.Nodes.Node(n.Address).Probe(ctx); err != nil || report.Host.BootID != bootID {
				return plan.Stalef("%s has gone or booted meanwhile", n.Name())
			}
			return nil
		}})
	}
	r.Steps = append(r.Steps, r.entry.editStep("record-rebooting", func(e *slipway.RebootEntry, now time.Time) {
		e.Status, e.LastTransitionTime, e.Stage, e.BootID = slipway.RebootRebooting, now, slipway.StageStarted, bootID
	}), plan.Step{Name: "reboot", OwnDeadline: true, Run: r.reboot})
}

// withdraw stops the API server and etcd in good order, since a reboot command may just cut the power.
// The API server takes itself out of the kubernetes endpoints, and from then on every guard sees this node as down.
func (r *reboot) withdraw() {
	api, member := r.guards()
	r.Claims, r.Outage = append(r.Claims, plan.Quorum), cmp.Or(member.Outage, api.Outage)
	if ready := r.view.Seen.Kube.EtcdEndpoints; len(ready) > 1 && slices.Contains(ready, r.Address) {
		r.WaitsFor = cmp.Or(r.WaitsFor, "it to leave the endpoints of cke-etcd")
	}
	stop := func(name service.Name) []plan.Step {
		if !r.node.Has(name) || r.Outage != "" {
			return nil
		}
		return []plan.Step{{Name: "stop-" + string(name), Run: func(ctx context.Context, w plan.World) error { return w.Nodes.Node(r.Address).Stop(ctx, name) }}}
	}
	r.Steps = slices.Concat(r.Steps, api.Steps, stop(service.APIServer), member.Steps, stop(service.Etcd))
}

func (r *reboot) tries() tries {
	s := r.settings
	return tries{
		withArguments(s.RebootCommand, seconds(s.CommandTimeoutSeconds, defaults.RebootCommandSeconds), r.Address),
		orDefault(s.CommandRetries, 0), seconds(s.CommandInterval, 0),
	}
}

func (r *reboot) reboot(ctx context.Context, w plan.World) error {
	node, bootID := w.Nodes.Node(r.Address), r.entry.Entry.BootID
	var failure, err error
	if len(r.settings.RebootCommand) == 0 {
		// An agent that still answers has refused. One that does not may be going down.
		if err = node.Reboot(ctx, bootID); err != nil {
			if _, lost := node.Probe(ctx); lost == nil {
				failure, err = err, nil
			}
		}
	} else {
		// A command that loses its own connection to the node fails, though it has worked.
		failure, err = r.tries().run(ctx, w, r.entry.Stays(), func() bool {
			report, err := node.Probe(ctx)
			return err == nil && bootID != "" && report.Host.BootID != bootID
		})
	}
	if err != nil {
		return err
	}
	return r.entry.edit(ctx, w, func(e *slipway.RebootEntry, _ time.Time) {
		if e.Stage = slipway.StageDone; failure != nil {
			e.Stage, e.Reason = slipway.StageFailed, "the reboot command failed: "+failure.Error()
		}
	})
}
