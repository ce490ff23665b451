package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
	"github.com/slipway-k8s/slipway/op/skew"
)

const (
	// kubeletSkew is how many minors a kubelet may be behind an API server.
	kubeletSkew = 3
	// lastWithCgroupV1 is the last minor whose kubelet starts on cgroup v1 without being told to.
	lastWithCgroupV1 = 34
)

// begin makes o the operation that records the next step, once all is ready for it.
func (w walk) begin(o *plan.Operation, to release.Versions) {
	from, unfinished := w.Wanted.Versions, w.unfinished()
	newMinor := release.Minor(from.Kubernetes) != release.Minor(to.Kubernetes) || release.Minor(from.Etcd) != release.Minor(to.Etcd)
	fetching := w.fetchAll()
	o.Problem = cmp.Or(w.rejection(), w.cgroupProblem())
	o.WaitsFor = cmp.Or(w.rotating(), w.needsEtcd(), w.unrecorded())
	// A patch may be the very cure for what is wrong, so it asks only for what the backup needs.
	if newMinor || from.Kubernetes == to.Kubernetes {
		o.WaitsFor = cmp.Or(o.WaitsFor, unfinished, w.unhealthy(to), w.straggler(to))
	}
	// Programs are sent last, since a node deletes those that it has long had no use for.
	if o.WaitsFor == "" && o.Problem == "" {
		o.WaitsFor = cmp.Or(w.stage(to), fetching, w.Seen.UpgradeCheck.Pending)
	}

	upgrade := state.Upgrade{Origin: from.Kubernetes, From: from}
	if begun := w.State.Upgrade; begun != nil && unfinished != "" {
		upgrade = *begun
	} else if begun != nil {
		upgrade.Origin = begun.Origin
	}
	o.Claims = []plan.Claim{plan.Generations}
	o.Steps = slices.Concat([]plan.Step{plan.StillWanted(w.View)}, w.checks(to), []plan.Step{
		w.noteRemovedAPIs(),
		{Name: "back-up", OwnDeadline: true, Run: backUp},
		plan.RecordIfWanted(w.View, "record-step", state.PutSettings(w.generationWith(to)), state.PutUpgrade(upgrade)),
	})
}

// rotating names a rotation that is restarting services, or is empty.
func (w walk) rotating() string {
	if w.State.Trust.RotationMoves() {
		return "the rotation of keys that is under way"
	}
	return ""
}

// checks run before each step, with its programs on the nodes and those of all later steps pinned. One that fails holds the step up.
func (w walk) checks(release.Versions) []plan.Step {
	return []plan.Step{{Name: "check-etcd", Run: func(ctx context.Context, world plan.World) error {
		if !world.Etcd.Observe(ctx).Healthy {
			return plan.Stalef("etcd has no quorum")
		}
		return nil
	}}}
}

func backUp(ctx context.Context, world plan.World) error {
	where, err := world.Backups.BeforeUpgrade(ctx)
	if err == nil {
		world.Note("the backup from before this step is " + where)
	}
	return err
}

func (w walk) needsEtcd() string {
	if !w.Built() || !w.Seen.Etcd.Healthy {
		return "etcd"
	}
	return ""
}

// unhealthy names what keeps the control plane from being whole, healthy and at one minor, or is empty.
func (w walk) unhealthy(to release.Versions) string {
	if wait := cmp.Or(w.silentControlPlane(), w.unmanagedEtcd(to), skew.EtcdMayRise(w.View, w.nextEtcd(to), nil), w.NeedsKube()); wait != "" {
		return wait
	}
	options, running := w.Cluster.Options, w.Wanted.Versions.Kubernetes
	for _, n := range w.Hosts {
		if n.Report() == nil {
			continue
		}
		if !w.Manages(n, options.APIServer.ManagementState) {
			return fmt.Sprintf("kube-apiserver on %s to be Managed, and not rebooting", n.Name())
		}
		for _, name := range []service.Name{service.APIServer, service.ControllerManager, service.Scheduler} {
			have, installed := n.Service(name)
			if installed && (!have.Healthy || release.Minor(have.Version) != release.Minor(running)) {
				return fmt.Sprintf("%s on %s to be healthy at %s", name, n.Name(), running)
			}
		}
	}
	return ""
}

// nextEtcd is empty if the step leaves etcd's minor alone, since its members' versions are then no concern.
func (w walk) nextEtcd(to release.Versions) string {
	if release.Minor(to.Etcd) == release.Minor(w.Wanted.Versions.Etcd) {
		return ""
	}
	return to.Etcd
}

// straggler names a node that the step would leave too far behind, or is empty. Of one that is off, its Node tells.
func (w walk) straggler(to release.Versions) string {
	for _, n := range w.Nodes {
		kubelet, _ := n.Service(service.Kubelet)
		proxy, _ := n.Service(service.Proxy)
		for _, version := range []string{cmp.Or(kubelet.Version, w.Seen.Kube.Nodes[n.Name()].KubeletVersion), proxy.Version} {
			if version != "" && release.Minor(to.Kubernetes)-release.Minor(version) > kubeletSkew {
				return fmt.Sprintf("%s to be upgraded or to leave the cluster, since its %s would be more than %d minors behind", n.Name(), version, kubeletSkew)
			}
		}
	}
	return ""
}

// cgroupProblem names a node whose kubelet would not start at the goal, or is empty.
func (w walk) cgroupProblem() string {
	goal := w.Course.Goal().Kubernetes
	if release.Minor(goal) <= max(lastWithCgroupV1, release.Minor(w.Wanted.Versions.Kubernetes)) {
		return ""
	}
	for _, placed := range w.plan.Placed {
		if placed.Service != service.Kubelet || placed.Node.Report().Host.CgroupV2 {
			continue
		}
		config := w.Settings(placed.Node, service.Generation{Number: w.Wanted.Generation}).Options.Kubelet.Config
		if parts.Peek(config, cgroupChoice{FailCgroupV1: true}).FailCgroupV1 {
			return fmt.Sprintf("%s has cgroup v1, on which the kubelet of %s will not start: boot it with systemd.unified_cgroup_hierarchy=1, or set failCgroupV1: false in options.kubelet.config",
				placed.Node.Name(), goal)
		}
	}
	return ""
}

type cgroupChoice struct {
	FailCgroupV1 bool `json:"failCgroupV1"`
}

// fetchAll pins the programs of every step, so that a release which cannot be had stops the walk before it begins.
// It names one that is missing, or is empty.
func (w walk) fetchAll() (missing string) {
	asked := map[release.Program]bool{}
	for _, step := range w.Course.Steps {
		for _, placed := range w.plan.Placed {
			for _, p := range placed.Programs {
				program := step.Program(p.Name, placed.Node.Report().Host.Arch)
				if p.Self || asked[program] || w.State.Pins[program] != "" {
					continue
				}
				asked[program] = true
				missing = cmp.Or(missing, rollout.Fetch(w.View, w.plan, program))
			}
		}
	}
	return missing
}

// stage sends a step's programs to every node that answers. It names one that still lacks some, or is empty.
func (w walk) stage(to release.Versions) (lacking string) {
	for _, placed := range w.plan.Placed {
		if rollout.Stage(w.View, w.plan, placed, to) != "" && lacking == "" {
			lacking = "its programs to reach " + placed.Node.Name()
		}
	}
	return lacking
}
