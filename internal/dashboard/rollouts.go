package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/rotate"
)

type rollouts struct {
	// Changes are the long ones: a pause, an upgrade, rotations and a restore.
	Changes  []change  `json:"changes,omitempty"`
	Services []rollout `json:"services,omitempty"`
	// Silent counts the nodes that do not answer, and so are in none of the services' counts.
	Silent int `json:"silent,omitempty"`
}

type change struct {
	badge
	Detail string `json:"detail,omitempty"`
	// Done and Total count nodes, if the change has such a measure.
	Done  int `json:"done"`
	Total int `json:"total,omitempty"`
}

// rollout sums one service up over all nodes.
type rollout struct {
	badge
	Name     service.Name `json:"name"`
	Versions string       `json:"versions"`
	// Done counts the nodes on which the service is healthy, with nothing left to do.
	Done  int `json:"done"`
	Total int `json:"total"`
}

func (f *facts) rollouts() rollouts {
	r := rollouts{Changes: f.changes()}
	for _, c := range f.columns() {
		r.Services = append(r.Services, f.rollout(c.Name))
	}
	for i := range f.status.Nodes {
		if f.status.Nodes[i].Unknown != "" {
			r.Silent++
		}
	}
	return r
}

func (f *facts) rollout(name service.Name) rollout {
	cells, versions := map[cell]int{}, map[string]bool{}
	for i := range f.status.Nodes {
		n := &f.status.Nodes[i]
		cells[f.cell(n, string(name))]++
		if s := serviceOn(n, string(name)); s != nil && s.Version != "" {
			versions[s.Version] = true
		}
	}
	r := rollout{
		Name: name, Versions: some(slices.Sorted(maps.Keys(versions))),
		Done: cells[cellHealthy], Total: len(f.status.Nodes) - cells[cellAbsent] - cells[cellUnknown],
	}
	switch down := cells[cellStopped] + cells[cellUnhealthy]; {
	case f.halted(name):
		r.badge = badge{toneBad, "Halted"}
	case down > 0:
		r.badge = badge{toneBad, number(down) + " down"}
	case cells[cellFailed] > 0:
		r.badge = badge{toneWarn, number(cells[cellFailed]) + " failed"}
	case cells[cellChanging] > 0:
		r.badge = badge{toneBusy, "Rolling out"}
	case cells[cellPending] > 0:
		r.badge = badge{toneIdle, "Pending"}
	case cells[cellDeferred] > 0:
		r.badge = badge{toneIdle, "Deferred"}
	default:
		r.badge = badge{toneOK, "Up to date"}
	}
	return r
}

func (f *facts) halted(name service.Name) bool {
	for slot, attempt := range f.state.Attempts {
		if slot.Service == name && attempt.Error != "" && attempt.ClusterGeneration == f.state.Generation {
			return true
		}
	}
	return false
}

// changes goes by the store where it can, so that they show without a leader too.
func (f *facts) changes() (changes []change) {
	if f.state.Paused {
		changes = append(changes, change{badge: badge{toneWarn, "Paused"}, Detail: "Nothing is changed or mended until `ckecli resume`."})
	}
	// The condition has a line for each change, the restore's first.
	progress := strings.Split(f.condition(slipway.ConditionMigrating).Message, "\n")
	if f.state.Restoring() != nil {
		changes = append(changes, change{badge: badge{toneWarn, "Restore of etcd"}, Detail: shown(progress[0])})
		progress = progress[1:]
	}
	if target := f.status.TargetVersion; target != nil || f.state.Upgrade != nil {
		upgrade := change{badge: badge{toneBusy, "Upgrade"}}
		if len(progress) > 0 {
			upgrade.Detail = shown(cmp.Or(lineAboutVersions(progress), "It goes on while a controller leads."))
		}
		if target != nil {
			upgrade.Label, upgrade.Done, upgrade.Total = "Upgrade to Kubernetes "+target.Version, target.UpdatedReplicas, len(f.state.Cluster.Nodes)
		}
		changes = append(changes, upgrade)
	}
	for _, kind := range slices.Sorted(maps.Keys(f.state.Trust.Rotations)) {
		r := f.state.Trust.Rotations[kind]
		rotation := change{badge: badge{toneBusy, "Key rotation"}, Detail: rotate.Progress(kind, r)}
		if r.Stage == state.StageWaiting && !r.Finish {
			rotation.Tone = toneWarn
		}
		changes = append(changes, rotation)
	}
	return changes
}

func lineAboutVersions(progress []string) string {
	for _, line := range progress {
		if !strings.HasPrefix(line, "rotating ") {
			return line
		}
	}
	return ""
}
