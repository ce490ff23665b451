// Package upgrade takes a cluster to another kubernetes_version, in steps of one minor.
//
// A step is a generation, which the rollouts carry to the nodes in the order that op/skew sets. It begins only when the
// one before has arrived, its programs are on the nodes, and etcd's data has been saved. All of that is read from the
// store and the nodes, so any leader goes on where another stopped.
package upgrade

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/skew"
)

// Reason is that of the condition Migrating while versions change.
const Reason = "VersionChange"

// walk is one decision about an upgrade.
type walk struct {
	*plan.View
	plan *plan.Plan
}

// Decide adds the steps that are left. It reads what the services' subjects have put in the plan, so it comes after them.
func Decide(v *plan.View, p *plan.Plan) {
	w := walk{v, p}
	if !v.Manages(nil, "") || w.catchUp() {
		return
	}
	if err := v.Course.Refusal; err != nil {
		o := operation("refused", "upgrade-refuse", "change the version of Kubernetes", "the cluster file asks for "+v.Cluster.KubernetesVersion)
		o.Problem = err.Error()
		p.Add(o)
	}
	if !v.Upgrading() {
		return
	}
	w.noteEtcdRisen()
	from, earlier := v.Wanted.Versions, ""
	for i, to := range v.Course.Steps {
		o := w.describe(from, to)
		o.Outage = w.outage(from, to)
		if o.WaitsFor = earlier; i == 0 {
			w.begin(&o, to)
		}
		p.Add(o)
		from, earlier = to, "the "+strings.Replace(o.Summary, "upgrade", "upgrade of", 1)
	}
	if len(v.Course.Steps) == 0 {
		w.finish()
	}
	p.Migrations = append(p.Migrations, plan.Migration{Reason: Reason, Progress: w.progress()})
}

func operation(id, name, summary, reason string) plan.Operation {
	return plan.Operation{ID: "upgrade/" + id, Name: name, Summary: summary, Reason: reason, Phase: slipway.PhaseK8sMaintain}
}

// describe says what a step will do.
func (w walk) describe(from, to release.Versions) plan.Operation {
	reason := "the cluster file asks for Kubernetes " + w.Course.Goal().Kubernetes + "; after a backup, "
	if from.Kubernetes == to.Kubernetes {
		return operation("etcd-"+to.Etcd, "upgrade-begin", fmt.Sprintf("upgrade etcd from %s to %s", from.Etcd, to.Etcd), reason+"the members move one at a time")
	}
	reason += "API servers move, then controller managers and schedulers, then kube-proxy and kubelets"
	if release.Minor(from.Kubernetes) != release.Minor(to.Kubernetes) {
		reason += ", each on a drained node"
	}
	for _, c := range release.Components {
		if c != release.Kubernetes && from.Of(c) != to.Of(c) {
			reason += fmt.Sprintf("; %s goes from %s to %s", c, from.Of(c), to.Of(c))
		}
	}
	return operation(to.Kubernetes, "upgrade-begin", fmt.Sprintf("upgrade Kubernetes from %s to %s", from.Kubernetes, to.Kubernetes), reason)
}

// outage tells beforehand what the step's own operations will, once they are in the plan.
func (w walk) outage(from, to release.Versions) string {
	switch {
	case len(w.Cluster.Nodes) == 1 && release.Minor(from.Kubernetes) != release.Minor(to.Kubernetes):
		return "the API is down while its only server restarts, and the only node's pods stop during its drain, whatever their disruption budgets say"
	case len(w.ControlPlanes) < 3 && from.Etcd != to.Etcd:
		return "with fewer than three members, etcd and the API are down while one restarts"
	case len(w.ControlPlanes) == 1:
		return "the API is down while its only server restarts"
	}
	return ""
}

// unfinished names what the present generation has yet to reach, or is empty. A worker that is off holds nothing up,
// unless it went off in mid-move.
func (w walk) unfinished() string {
	for _, placed := range w.plan.Placed {
		if placed.Behind {
			return fmt.Sprintf("the update of %s on %s", placed.Service, placed.Node.Name())
		}
	}
	for _, n := range w.Nodes {
		if n.Leaving || n.Report() != nil {
			continue
		}
		if n.Seen.Connecting {
			return "a connection to " + n.Name()
		}
		for _, name := range service.All {
			if a, open := w.State.Attempts[state.Slot{Service: name, Address: n.Address}]; open && a.Error == "" && a.Target == w.Wanted.Generation {
				return n.Name() + ", which stopped answering during its update (`ckecli retry` goes on without it)"
			}
		}
	}
	return w.unmanagedEtcd(w.Wanted.Versions)
}

// unmanagedEtcd names a member that no rollout would bring to the minor in those versions, or is empty.
func (w walk) unmanagedEtcd(versions release.Versions) string {
	for _, n := range w.ControlPlanes {
		have, installed := n.Service(service.Etcd)
		if installed && release.Minor(have.Version) < release.Minor(versions.Etcd) && !w.Manages(n, w.Cluster.Options.Etcd.ManagementState) {
			return fmt.Sprintf("etcd on %s to be Managed, and not rebooting", n.Name())
		}
	}
	return ""
}

// silentControlPlane names one whose versions are not known, or is empty.
func (w walk) silentControlPlane() string {
	for _, n := range w.Hosts {
		if n.Report() == nil && n.Member.ControlPlane {
			return "control plane " + n.Name() + " to answer, or to leave the cluster"
		}
	}
	return ""
}

func (w walk) finish() {
	o := operation("finish", "upgrade-finish", "finish the upgrade to Kubernetes "+w.Wanted.Versions.Kubernetes, "its last step has begun")
	o.WaitsFor = cmp.Or(w.unrecorded(), w.unfinished(), w.silentControlPlane())
	o.Claims, o.Steps = []plan.Claim{plan.Generations}, []plan.Step{plan.Record("close-upgrade", state.DeleteUpgrade())}
	w.plan.Add(o)
}

func (w walk) unrecorded() string {
	if w.Recorded() {
		return ""
	}
	return fmt.Sprintf("generation %d to be recorded", w.Wanted.Generation)
}

// noteEtcdRisen keeps what a member that fails later could no longer show. It is for the rises that no update
// has recorded: that of the only member, and one that comes of a member's leaving.
func (w walk) noteEtcdRisen() {
	if !skew.EtcdRisen(w.View) || w.State.Upgrade.EtcdRisen {
		return
	}
	risen := *w.State.Upgrade
	risen.EtcdRisen = true
	o := operation("etcd-risen", "upgrade-note", "note that etcd cannot go back to "+risen.From.Etcd, "no member is left at that minor")
	o.Claims, o.Steps = []plan.Claim{plan.Generations}, []plan.Step{plan.Record("record-upgrade", state.PutUpgrade(risen))}
	w.plan.Add(o)
}

// catchUp deals with a store that was restored from before an upgrade, and reports whether it has to.
// The nodes cannot go back to what it remembers, so it must learn what they run.
func (w walk) catchUp() bool {
	running, versions := skew.OldestAPIServer(w.View), w.Wanted.Versions
	var o plan.Operation
	switch {
	case release.Minor(running) > release.Minor(versions.Kubernetes):
		o = operation("catch-up", "upgrade-catch-up", "record that the cluster runs Kubernetes "+running, "the store knows only of "+versions.Kubernetes)
		var err error
		if versions, err = release.For(running); err != nil {
			o.Problem = err.Error()
		} else if release.Minor(w.Course.Goal().Kubernetes) < release.Minor(running) {
			o.Problem = "no node goes back to an older minor: set kubernetes_version to " + running
		}
	case skew.EtcdMayHaveReached(w.View, release.Minor(versions.Etcd)+1):
		o = operation("catch-up", "upgrade-catch-up", "record that the cluster runs a newer minor of etcd", "the store knows only of "+versions.Etcd)
	default:
		return false
	}
	for _, n := range w.Hosts {
		if have, installed := n.Service(service.Etcd); installed && release.Older(versions.Etcd, have.Version) {
			versions.Etcd = have.Version
		}
	}
	o.WaitsFor, o.Claims = cmp.Or(w.unrecorded(), w.silentControlPlane()), []plan.Claim{plan.Generations}
	o.Steps = []plan.Step{plan.RecordIfWanted(w.View, "record-settings", state.PutSettings(w.generationWith(versions)), state.DeleteUpgrade())}
	w.plan.Add(o)
	return true
}

// generationWith returns the wanted settings as a further generation, with other versions.
func (w walk) generationWith(versions release.Versions) state.Settings {
	next := w.Wanted
	next.Generation, next.RecordedAt, next.Versions = max(w.State.Generation, next.Generation+1), w.Now, versions
	return next
}
