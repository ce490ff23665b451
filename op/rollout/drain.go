package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/slipway-k8s/slipway/internal/defaults"
	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// Drain is how a node is emptied.
type Drain struct {
	Step plan.Step
	// Outage says what stops serving, where that cannot be helped.
	Outage string
}

// drains reports whether the node must be empty before its service moves. One without a Node has no pods.
func (r *rollout) drains(s *slot) bool {
	_, registered := r.Seen.Kube.Nodes[s.Name()]
	return r.Drain != nil && (registered || r.Seen.Kube.Unknown != "") && release.Minor(s.have.Version) < release.Minor(r.Wanted.Versions.Kubernetes)
}

// draining reports whether the node's drain has begun, so that it keeps its place in the rollout.
func (r *rollout) draining(s *slot) bool {
	return r.Drain != nil && s.Upgrading && s.attempt.Error == ""
}

// drainObstacle names what keeps a node from being drained now, whatever its turn, or is empty.
func (r *rollout) drainObstacle(s *slot) string {
	switch {
	case !r.drains(s):
		return ""
	case s.Rebooting:
		return "its reboot"
	case s.KeptCordoned:
		return "its repair"
	}
	return r.NeedsKube()
}

// drainWindow narrows a window to the number of nodes that the user lets a reboot drain at once.
func (r *rollout) drainWindow(s *slot, window int) int {
	if !r.drains(s) {
		return window
	}
	return min(window, max(*cmp.Or(r.Cluster.Reboot.MaxConcurrentReboots, new(defaults.ConcurrentReboots)), 1))
}

// drainFirst holds an update back until its node is empty, and returns the attempt that the update is to record.
// The drain is an operation of its own, so that the service is still mended however long a budget holds out.
func (r *rollout) drainFirst(s *slot, attempt state.Attempt, update *plan.Operation, place plan.Claim) state.Attempt {
	open := r.draining(s)
	if !r.drains(s) {
		if open {
			attempt.Drain = s.attempt.Drain
		}
		return attempt
	}
	drain := r.Drain(s.Node)
	update.Reason, update.Outage = update.Reason+"; the node is drained first", drain.Outage
	if open && s.attempt.Drain == state.DrainDone && s.attempt.ClusterGeneration == r.State.Generation && r.Seen.Kube.Nodes[s.Name()].Unschedulable {
		attempt.Drain = state.DrainDone
		return attempt
	}
	if update.WaitsFor != "" {
		return attempt
	}
	update.WaitsFor = "the drain of " + s.Name()

	o := plan.Operation{
		ID: update.ID + "/drain", Name: "upgrade-drain", Summary: "drain " + s.Name() + " for its upgrade",
		Reason:  fmt.Sprintf("%s goes from %s to %s", r.Name, s.have.Version, r.Wanted.Versions.Kubernetes),
		Address: s.Address, Service: r.Name, Phase: r.Phase,
		Claims: []plan.Claim{plan.NodeClaim(s.Address)},
	}
	begun, done := attempt, attempt
	begun.Drain, done.Drain = state.DrainBegun, state.DrainDone
	if open && s.attempt.Obstacle != "" {
		begun.Obstacle = s.attempt.Obstacle
		o.Reason += "; at the last try, " + begun.Obstacle
	}
	o.Steps = []plan.Step{plan.StillWanted(r.View)}
	if !plan.SameJSON(begun, s.attempt) {
		// Until the attempt is stored, only the claim keeps the node's place in the rollout.
		o.Claims = append(o.Claims, place)
		o.Steps = append(o.Steps, beginAttempt("record-draining", s, begun))
	}
	o.Steps = append(o.Steps, noteObstacle(drain.Step, begun), plan.Record("record-drained", state.PutAttempt(done)))
	r.plan.Add(o)
	return attempt
}

// noteObstacle stores what holds a drain up, so that every plan and the next leader can name it.
func noteObstacle(drain plan.Step, attempt state.Attempt) plan.Step {
	return plan.Step{Name: drain.Name, Run: func(ctx context.Context, w plan.World) error {
		err := drain.Run(ctx, w)
		blocked, ok := errors.AsType[*eviction.Blocked](err)
		if !ok || blocked.Obstacles == attempt.Obstacle {
			return err
		}
		held := attempt
		held.Obstacle = blocked.Obstacles
		return errors.Join(err, w.Store.Record(ctx, state.PutAttempt(held)))
	}}
}
