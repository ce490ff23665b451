package rollout

import (
	"cmp"
	"fmt"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

// wantedOn is the generation that a node should have. Where the component defers, that is the wanted
// one with the user's settings kept as they are, until the service stops or the node reboots.
func (r *rollout) wantedOn(s *slot) service.Generation {
	wanted := service.Generation{Number: r.Wanted.Generation}
	working := s.have.State == service.Running && !s.have.Sick
	// A node that went back from these settings stays behind, or its failure would be forgotten.
	failed := s.attempt.Error != "" && s.attempt.ClusterGeneration == r.State.Generation
	if !r.Defers || !working || failed || s.have.Proven.Number == 0 || s.have.Generation == wanted || s.Report().BootedAt.After(r.Wanted.RecordedAt) {
		return wanted
	}
	// A new minor comes to a drained node, and may need the new settings.
	if release.Minor(r.ProvenVersions(s.have).Kubernetes) != release.Minor(r.Wanted.Versions.Kubernetes) {
		return wanted
	}
	kept := service.Generation{Number: wanted.Number, Kept: cmp.Or(s.have.Proven.Kept, s.have.Proven.Number)}
	if r.render(s.Node, kept).hashes == r.render(s.Node, wanted).hashes {
		return wanted
	}
	return kept
}

func (r *rollout) noteDeferred(s *slot) {
	if s.want.Generation.Kept == 0 {
		return
	}
	wanted := service.Generation{Number: r.Wanted.Generation}
	groups := r.groupChange(s.Node, s.want.Generation, wanted)
	o := r.operation(s, "update", "restart", fmt.Sprintf("its settings are those of generation %d, and in_place_update is false%s", s.want.Generation.Kept, groups))
	o.ID += "/update"
	o.Deferred, o.WaitsFor = true, "its next stop, or a reboot"
	o.Diff = r.diffOnce(groups, s.want.Spec, r.render(s.Node, wanted).Spec)
	r.plan.Add(o)
}
