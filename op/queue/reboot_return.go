package queue

import (
	"cmp"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// takesEffectWithin is how long a reboot command that was cut off gets to show whether it worked.
const takesEffectWithin = 5 * time.Minute

// awaitReturn follows a node from its reboot command until it serves again. The entry keeps its slot all that time.
func (r *reboot) awaitReturn() {
	e, name := r.entry.Entry, r.node.Name()
	r.Summary, r.Until = "wait for "+name+" to return", e.LastTransitionTime.Add(plan.ReturnWithin)
	switch evidence := r.bootEvidence(); {
	case e.Stage == slipway.StageBooted:
		if r.WaitsFor = r.lacks(); r.WaitsFor == "" {
			r.dequeue("reboot-dequeue", "it has rebooted, and serves again")
			return
		}
	case evidence != "":
		r.Name, r.Summary, r.Reason = "reboot-booted", "note that "+name+" has booted", evidence
		r.Steps = []plan.Step{r.entry.editStep("record-booted", func(e *slipway.RebootEntry, _ time.Time) { e.Stage, e.Reason = slipway.StageBooted, "" })}
		return
	case e.Stage == slipway.StageStarted && r.sameBoot() && !r.view.State.Reboots.Disabled:
		// The leader died around the command. The agent reboots only from the boot that it is told, so asking it again is safe.
		again := e.LastTransitionTime
		if len(r.settings.RebootCommand) > 0 {
			again = again.Add(takesEffectWithin + r.tries().longest())
		}
		if !r.view.Now.Before(again) {
			r.Summary, r.Reason = "reboot "+name, "its reboot was cut off, and has not happened"
			r.execute()
			return
		}
		r.Until, r.WaitsFor = again, "its reboot command to take effect; if that was cut off, it runs again at "+clockTime(again)
		return
	case len(r.settings.BootCheckCommand) > 0:
		r.WaitsFor = "boot_check_command to print true" + aside(r.view.Seen.Verdicts[bootCheckKey(e)])
	default:
		r.WaitsFor = "it to answer with a new boot ID"
	}

	remedy := fmt.Sprintf("it keeps its slot until it is back, or `ckecli reboot-queue cancel %d` is run", e.Index)
	if e.Stage == slipway.StageFailed {
		r.Problem = e.Reason + "; " + remedy
	} else if !r.view.Now.Before(r.Until) {
		r.Problem = fmt.Sprintf("%s has not returned from its reboot at %s, and waits for %s; %s", name, clockTime(e.LastTransitionTime), r.WaitsFor, remedy)
	}
}

func (r *reboot) sameBoot() bool {
	return r.node.Report() != nil && r.node.Report().Host.BootID == r.entry.Entry.BootID
}

// bootEvidence says how the node is known to have booted, or is empty.
func (r *reboot) bootEvidence() string {
	e, report := r.entry.Entry, r.node.Report()
	switch {
	case len(r.settings.BootCheckCommand) > 0:
		// Where the command may never have run, a check that merely finds the node up proves nothing.
		if verdict := r.view.Seen.Verdicts[bootCheckKey(e)]; verdict.Passed && (e.Stage != slipway.StageStarted || !r.sameBoot()) {
			return bootCheckPrinted.quote(verdict)
		}
	case report == nil:
	case e.BootID != "" && report.Host.BootID != e.BootID:
		return "its boot ID has changed"
	case e.BootID == "" && report.BootedAt.After(e.LastTransitionTime):
		return "it has been up only since after the command"
	}
	return ""
}

// lacks names what a node that has booted does not do yet, or is empty.
func (r *reboot) lacks() string {
	v, n := r.view, r.node
	if n.Report() == nil {
		return "an SSH connection to it"
	}
	for _, name := range []service.Name{service.Etcd, service.APIServer} {
		if n.ControlPlane && n.Has(name) && !n.Healthy(name) {
			return n.Needs(name)
		}
	}
	if r.entry.Entry.WasReady && !v.IsReady(n) {
		return cmp.Or(v.NeedsKube(), "its Node to be Ready")
	}
	return ""
}
