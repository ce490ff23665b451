package foundation

import (
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// keptGenerations matches the history of the cluster file, so that a secret that leaves the one leaves the other.
const keptGenerations = 100

// pruneGenerations forgets old settings that no node runs or could go back to. That is known only while all nodes are.
func pruneGenerations(v *plan.View, p *plan.Plan) {
	if len(v.State.Settings) <= keptGenerations {
		return
	}
	used := map[int64]bool{}
	for _, n := range v.Nodes {
		if n.Report() == nil {
			return
		}
		for _, s := range n.Report().Services {
			used[s.Generation.Number], used[s.Generation.Kept], used[s.Proven.Number], used[s.Proven.Kept] = true, true, true, true
		}
	}
	for _, attempt := range v.State.Attempts {
		used[attempt.Fallback] = true
	}
	var changes []state.Change
	generations := slices.Sorted(maps.Keys(v.State.Settings))
	for _, generation := range generations[:len(generations)-keptGenerations] {
		if !used[generation] {
			changes = append(changes, state.DeleteSettings(generation))
		}
	}
	if len(changes) > 0 {
		p.Add(plan.Operation{
			ID: "generations", Name: "generation-prune", Summary: "forget old generations", Reason: "no node needs them",
			Phase: slipway.PhaseK8sMaintain, Steps: []plan.Step{plan.Record("delete-settings", changes...)},
		})
	}
}
