package queue

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/defaults"
	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/controlplane"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

// repair is one entry, and the operation that is being made for it.
type repair struct {
	plan.Operation
	entry     *cursor[slipway.RepairEntry]
	view      *plan.View
	procedure slipway.RepairOperation
	verdict   observed.Verdict
	busy      *workload
	// node is nil for a machine outside the cluster.
	node *plan.Node
}

// RepairID is the ID of an entry's difference.
func RepairID(e slipway.RepairEntry) string { return fmt.Sprint("repair/", e.Index) }

// newRepair also says if the cluster file no longer has the entry's procedure.
func newRepair(v *plan.View, stored state.Stored[slipway.RepairEntry], busy *workload) (r *repair, unknown error) {
	e := stored.Entry
	r = &repair{
		entry: &cursor[slipway.RepairEntry]{stored}, view: v, verdict: v.Seen.Verdicts[healthCheckKey(e)], busy: busy, node: v.Node(e.Address),
		Operation: plan.Operation{
			ID: RepairID(e), Queue: "repair", Name: "repair-wait", Summary: "repair " + v.NameOf(e.Address),
			Reason: fmt.Sprintf("entry %d is %s, at step %d of %s", e.Index, e.Status, e.Step, e.Operation), Address: e.Address, Phase: slipway.PhaseRepairMachines,
		},
	}
	r.procedure, unknown = v.Cluster.Repair.FindOperation(e.MachineType, e.Operation)
	return r, unknown
}

func (r *repair) name() string { return r.view.NameOf(r.Address) }

func (r *repair) step() slipway.RepairStep { return r.procedure.RepairSteps[r.entry.Entry.Step] }

func (r *repair) needsDrain() bool {
	return r.step().NeedDrain && r.node != nil && r.node.Member.DetachedAt.IsZero()
}

// move stores a transition.
func (r *repair) move(ctx context.Context, w plan.World, change func(*slipway.RepairEntry)) error {
	return r.entry.edit(ctx, w, func(e *slipway.RepairEntry, now time.Time) {
		e.LastTransitionTime, e.Stage, e.Reason, e.Nodename = now, "", "", ""
		if n := member(r.view, e.Address); n != nil {
			e.Nodename = n.Name()
		}
		change(e)
	})
}

func (r *repair) moveStep(name string, change func(*slipway.RepairEntry)) plan.Step {
	return plan.Step{Name: name, Run: func(ctx context.Context, w plan.World) error { return r.move(ctx, w, change) }}
}

func commandIsDue(e *slipway.RepairEntry) {
	e.Status, e.StepStatus, e.Stage = slipway.RepairProcessing, slipway.StepWatching, slipway.StageDue
}

// guards protect what a control plane may still serve, since a repair may well cut its power.
func (r *repair) guards() (api, member rollout.Guard) {
	if !isControlPlane(r.node) {
		return api, member
	}
	if r.node.Healthy(service.APIServer) {
		api = controlplane.Guard(r.view)(r.node)
	}
	return api, etcd.GuardMachine(r.view, r.node)
}

// obstacle names what keeps the machine from being repaired now, whatever its turn, or is empty.
func (r *repair) obstacle() (waitsFor string) {
	if r.node != nil && r.node.ManagementState == slipway.Unmanaged {
		return "its management_state to be Managed"
	}
	if r.node != nil && r.node.Seen.Taken {
		return "the other cluster to give the machine up"
	}
	if r.needsDrain() && r.entry.Entry.Stage != slipway.StageDue {
		waitsFor = r.view.NeedsKube()
	}
	if !isControlPlane(r.node) {
		return waitsFor
	}
	api, member := r.guards()
	return cmp.Or(waitsFor, r.busy.otherControlPlane(r.view, r.Address), member.WaitsFor, api.WaitsFor)
}

func (r *repair) drain() drain {
	s := r.view.Cluster.Repair
	return drain{
		policy: eviction.Policy{
			Node: r.name(), Unreachable: r.node != nil && r.node.Unreachable(), Interval: seconds(s.EvictInterval, 0),
			ProtectedNamespaces: s.ProtectedNamespaces, ProtectedJobPods: s.ProtectedJobPods,
		},
		timeout: seconds(s.EvictionTimeoutSeconds, defaults.EvictionSeconds), retries: s.EvictRetries, began: r.entry.Entry.LastTransitionTime,
		giveUp: func(ctx context.Context, w plan.World, why string) error {
			return r.move(ctx, w, func(e *slipway.RepairEntry) {
				e.StepStatus = slipway.StepWaiting
				backOff(&e.QueueProgress, e.LastTransitionTime, why)
			})
		},
	}
}

// start takes a slot.
func (r *repair) start() {
	r.Name, r.Summary, r.Claims = "repair-start", "begin a step to repair "+r.name(), []plan.Claim{slots}
	r.Steps = []plan.Step{plan.StillWanted(r.view), r.moveStep("record-step", commandIsDue)}
	if r.needsDrain() {
		r.Name, r.Summary, r.Claims = "repair-drain-start", "cordon "+r.name()+" for its repair", append(r.Claims, plan.NodeClaim(r.Address))
		r.Steps = append([]plan.Step{plan.StillWanted(r.view), r.moveStep("record-draining", func(e *slipway.RepairEntry) {
			e.Status, e.StepStatus = slipway.RepairProcessing, slipway.StepDraining
		})}, r.dryRun()...)
	}
}

func (r *repair) dryRun() []plan.Step {
	return []plan.Step{r.drain().dryRun(), r.entry.editStep("record-tried", func(e *slipway.RepairEntry, _ time.Time) { e.Stage = slipway.StageEvicting })}
}

// goOn takes an entry that has a slot as far as its command.
func (r *repair) goOn() {
	switch {
	case r.view.State.Repairs.Disabled || r.node != nil && r.node.ManagementState == slipway.Unmanaged:
		r.Name, r.Summary, r.Reason = "repair-stop", "stop repairing "+r.name(), "the queue is disabled, or the node is Unmanaged"
		r.Steps = []plan.Step{r.moveStep("record-waiting", func(e *slipway.RepairEntry) { e.StepStatus = slipway.StepWaiting })}
		return
	case r.entry.Entry.Stage == slipway.StageDue && r.needsDrain() && schedulable(r.view, r.node):
		r.Name, r.Summary, r.Reason = "repair-drain", "drain "+r.name()+" again", "its Node is no longer cordoned"
		r.Steps = []plan.Step{r.moveStep("record-draining", func(e *slipway.RepairEntry) { e.StepStatus = slipway.StepDraining })}
	case r.entry.Entry.Stage == slipway.StageDue:
		r.execute()
	case !r.needsDrain():
		r.Name, r.Steps = "repair-start", []plan.Step{r.moveStep("record-step", commandIsDue)}
	case r.entry.Entry.Stage != slipway.StageEvicting:
		r.Name, r.Summary, r.WaitsFor = "repair-drain", "cordon "+r.name()+" for its repair", r.view.NeedsKube()
		r.Claims, r.Steps = []plan.Claim{plan.NodeClaim(r.Address)}, r.dryRun()
	default:
		r.Name, r.Summary, r.WaitsFor = "repair-drain", "drain "+r.name()+" for its repair", r.view.NeedsKube()
		r.Claims = []plan.Claim{plan.NodeClaim(r.Address)}
		r.Steps = []plan.Step{swapStep("check-entry", r.entry.Stays()), r.drain().evict(), r.moveStep("record-drained", commandIsDue)}
	}
	if r.Until = r.drain().deadline(); r.WaitsFor != "" && !r.view.Now.Before(r.Until) {
		r.drain().timeOut(&r.Operation)
	}
}

func (r *repair) tries() tries {
	s := r.step()
	return tries{
		withArguments(s.RepairCommand, seconds(s.CommandTimeoutSeconds, defaults.RepairCommandSeconds), r.Address),
		orDefault(s.CommandRetries, 0), seconds(s.CommandInterval, 0),
	}
}

// execute runs the step's command at most once: it is recorded as started first, and no leader starts it again.
func (r *repair) execute() {
	r.Name, r.Summary = "repair-execute", fmt.Sprintf("run step %d to repair %s", r.entry.Entry.Step, r.name())
	r.WaitsFor, r.Claims = r.obstacle(), []plan.Claim{plan.NodeClaim(r.Address)}
	if r.verdict.Began.IsZero() {
		r.WaitsFor = cmp.Or(r.WaitsFor, "its health check")
	}
	api, member := r.guards()
	if r.Outage = cmp.Or(member.Outage, api.Outage); isControlPlane(r.node) {
		r.Claims = append(r.Claims, plan.Quorum)
	}
	command := r.tries()
	r.Steps = append(append(append([]plan.Step{plan.StillWanted(r.view)}, api.Steps...), member.Steps...),
		r.moveStep("record-started", func(e *slipway.RepairEntry) { e.Stage = slipway.StageStarted }),
		plan.Step{Name: "repair", OwnDeadline: true, Run: func(ctx context.Context, w plan.World) error {
			failure, err := command.run(ctx, w, r.entry.Stays(), nil)
			if err != nil {
				return err
			}
			return r.move(ctx, w, func(e *slipway.RepairEntry) {
				if e.Stage = slipway.StageDone; failure != nil {
					e.Status, e.Stage, e.Reason = slipway.RepairFailed, "", "the repair command failed: "+failure.Error()
				}
			})
		}},
	)
}

// watch gives the machine its time, and moves on once a health check that began after that has failed.
func (r *repair) watch() {
	e := r.entry.Entry
	r.Until = e.LastTransitionTime.Add(seconds(r.step().WatchSeconds, 0))
	if e.Stage == slipway.StageStarted {
		r.Until = r.Until.Add(r.tries().longest()) // Its leader died, and the command may run on.
	}
	switch {
	case r.verdict.Began.IsZero() || r.verdict.Began.Before(r.Until):
		r.WaitsFor = "its health check to pass, until " + clockTime(r.Until) + aside(r.verdict)
	case e.Step+1 == len(r.procedure.RepairSteps):
		r.fail("after its last step " + checkStillSays.quote(r.verdict))
	default:
		r.Name, r.Summary, r.Reason = "repair-next-step", "go on to the next step for "+r.name(), checkSays.quote(r.verdict)
		r.Steps = []plan.Step{r.moveStep("record-step", func(e *slipway.RepairEntry) { e.Step, e.StepStatus = e.Step+1, slipway.StepWaiting })}
	}
}

func (r *repair) fail(why string) {
	r.Name, r.Summary, r.Reason = "repair-finish", "give up the repair of "+r.name(), why
	r.Steps = []plan.Step{r.moveStep("record-failed", func(e *slipway.RepairEntry) {
		if e.Status, e.Reason = slipway.RepairFailed, why; e.Step+1 == len(r.procedure.RepairSteps) {
			e.Step++
		}
	})}
}

func (r *repair) succeed() {
	r.Name, r.Summary, r.Reason = "repair-finish", "finish the repair of "+r.name(), checkPrinted.quote(r.verdict)
	success := tries{Command: withArguments(r.procedure.SuccessCommand, seconds(r.procedure.SuccessCommandTimeout, defaults.RepairCommandSeconds), r.Address)}
	r.Steps = []plan.Step{swapStep("check-entry", r.entry.Stays()), {Name: "finish", OwnDeadline: true, Run: func(ctx context.Context, w plan.World) (err error) {
		var failure error
		if len(r.procedure.SuccessCommand) > 0 {
			if failure, err = success.run(ctx, w, r.entry.Stays(), nil); err != nil {
				return err
			}
		}
		return r.move(ctx, w, func(e *slipway.RepairEntry) {
			if e.Status = slipway.RepairSucceeded; failure != nil {
				e.Status, e.Reason = slipway.RepairFailed, "the success command failed: "+failure.Error()
			}
		})
	}}}
}
