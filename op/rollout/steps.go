package rollout

import (
	"context"
	"errors"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// ensure issues the certificates that are due, and makes the node's service as t says.
func (r *rollout) ensure(s *slot, t target, restart bool) plan.Step {
	address, due, names := s.Address, r.neededCertificates(s, t), r.secretsOf(t)
	lifetime, retired := r.Cluster.CertificateLifetime(), r.State.Trust.RetiredKeys
	return plan.Step{Name: "ensure-service", Run: func(ctx context.Context, w plan.World) error {
		node := w.Nodes.Node(address)
		issued, err := issue(ctx, w.Authority, node, due, lifetime)
		if err != nil {
			return err
		}
		// A node whose file is intact can do without the secret.
		secrets, unread := readSecrets(ctx, w.Authority, names)
		err = node.Ensure(ctx, agentapi.Ensure{Spec: *t.Spec, Proven: t.proven, Issued: issued, Reloaded: allReloaded(due), Restart: restart, Secrets: secrets, RetiredKeys: retired})
		if _, blamed := errors.AsType[*service.Failure](err); err == nil || blamed {
			return err
		}
		if unread != nil {
			return unread
		}
		if _, lost := node.Probe(ctx); lost != nil {
			return err
		}
		// The node answers, so it is the Spec that cannot be made so: a path that is a folder, say.
		return &service.Failure{Service: t.Name, Reason: "could not be set up: " + err.Error()}
	}}
}

// beginAttempt passes over a worker that has hung since it was last seen. With an attempt, it would keep
// its place as if the change were the cause, and the first of a rollout would hold up all others.
func beginAttempt(name string, s *slot, attempt state.Attempt) plan.Step {
	step := plan.Record(name, state.PutAttempt(attempt))
	if s.ControlPlane {
		return step
	}
	return plan.Step{Name: name, Run: func(ctx context.Context, w plan.World) error {
		if err := w.Nodes.Node(attempt.Slot.Address).Ping(ctx); err != nil {
			return plan.Stalef("%v", err)
		}
		return step.Run(ctx, w)
	}}
}

// checkStarted keeps a process that came up just before its files changed from proving the new ones.
func checkStarted(address string, name service.Name) plan.Step {
	return plan.Step{Name: "check-started", Run: func(ctx context.Context, w plan.World) error {
		report, err := w.Nodes.Node(address).Probe(ctx)
		if err == nil && report.Services[name].RestartPending {
			return plan.Stalef("%s has started with its old settings", name)
		}
		return err
	}}
}

func (r *rollout) awaitAlive(s *slot) plan.Step {
	return await("wait-for-start", s.Address, agentapi.Await{Service: r.Name, Alive: true, Timeout: startTimeout + r.Slack})
}

func (r *rollout) awaitHealthy(s *slot) plan.Step {
	return await("wait-for-health", s.Address, agentapi.Await{Service: r.Name, Hold: healthHold, Timeout: startTimeout + r.Slack})
}

func await(name, address string, request agentapi.Await) plan.Step {
	return plan.Step{Name: name, OwnDeadline: true, Run: func(ctx context.Context, w plan.World) error {
		return w.Nodes.Node(address).Await(ctx, request)
	}}
}

func confirm(address string, t target) plan.Step {
	return plan.Step{Name: "confirm", Run: func(ctx context.Context, w plan.World) error {
		return w.Nodes.Node(address).Confirm(ctx, t.Name, t.hashes.Restart)
	}}
}

// blame makes a failure of the service in any of the steps fail the attempt, which halts the rollout.
// Losing the way to the node does not: the attempt stays open, and is resumed.
func blame(attempt state.Attempt, steps []plan.Step) []plan.Step {
	blamed := make([]plan.Step, len(steps))
	for i, step := range steps {
		blamed[i] = plan.Step{Name: step.Name, OwnDeadline: step.OwnDeadline, Run: func(ctx context.Context, w plan.World) error {
			err := step.Run(ctx, w)
			failure, ok := errors.AsType[*service.Failure](err)
			if !ok {
				return err
			}
			failed := attempt
			failed.Error, failed.Log = failure.Error(), failure.Log
			return errors.Join(err, w.Store.Record(ctx, state.PutAttempt(failed)))
		}}
	}
	return blamed
}
