package rollout

import (
	"slices"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// mostRendered covers the generations that one decision can ask of a node: wanted, deferred, installed and proven.
const mostRendered = 4

// rendered is a target, and what it was made from beyond the facts that plan.Note vouches for.
type rendered struct {
	target
	stamp, basis string
	pins         int
}

// render is renderAfresh, but for what an earlier decision has rendered from the same inputs.
func (r *rollout) render(n *plan.Node, g service.Generation) target {
	if r.Memo == nil || !r.Steady {
		return r.renderAfresh(n, g)
	}
	kept, stamp, pins := plan.Note[[]rendered](n, string(r.Name)), r.Stamp(g), r.Memo.PinsEdition()
	if i := slices.IndexFunc(*kept, func(old rendered) bool { return old.Generation == g }); i >= 0 {
		if old := &(*kept)[i]; old.stamp == stamp && old.basis == r.Basis && (old.pins == pins || r.pinned(old.Programs, n)) {
			old.pins = pins
			return old.target
		}
		*kept = slices.Delete(*kept, i, i+1)
	} else if len(*kept) == mostRendered {
		*kept = slices.Delete(*kept, 0, 1)
	}
	t := r.renderAfresh(n, g)
	*kept = append(*kept, rendered{t, stamp, r.Basis, pins})
	return t
}

// pinned reports whether the programs have the digests that the store has for them now.
func (r *rollout) pinned(programs []service.Program, n *plan.Node) bool {
	return !slices.ContainsFunc(programs, func(p service.Program) bool {
		return !p.Self && p.Digest != r.State.Pins[release.Program{Name: p.Name, Version: p.Version, Arch: n.Report().Host.Arch}]
	})
}
