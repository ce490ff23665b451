package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// Transfers share the controller's link, so the plan's order decides whose programs arrive first.
const (
	maxFetches        = 4
	maxTransfers      = 8
	maxTransfersToOne = 2
)

// supply plans to bring t's programs to the node, well ahead of their use. It names what is still missing, or is empty.
func (r *rollout) supply(s *slot, t target) string {
	send := plan.Operation{
		ID: fmt.Sprintf("%s/%s/send/%d", r.Name, s.Address, t.Generation.Number), Name: "program-send",
		Summary: fmt.Sprintf("send %s's programs to %s", r.Name, s.Name()), Address: s.Address, Service: r.Name, Phase: r.Phase,
		Claims: []plan.Claim{{Name: "transfer", Limit: maxTransfers}, {Name: "transfer/" + s.Address, Limit: maxTransfersToOne}},
	}
	from, address := r.Cluster.Artifacts, s.Address
	for _, p := range t.Programs {
		if p.Self || slices.Contains(s.Report().Programs, p.Path()) {
			continue
		}
		program := release.Program{Name: p.Name, Version: p.Version, Arch: s.Report().Host.Arch}
		if p.Digest == "" {
			r.fetch(program)
			send.WaitsFor = fmt.Sprintf("%s %s to be fetched", p.Name, p.Version)
		}
		if send.Reason == "" {
			send.Reason = fmt.Sprintf("it lacks %s %s", p.Name, p.Version)
		}
		send.Steps = append(send.Steps, plan.Step{Name: "send-" + p.Name, OwnDeadline: true, Run: func(ctx context.Context, w plan.World) error {
			return w.Programs.Push(ctx, from, program, p.Digest, address)
		}})
	}
	if len(send.Steps) == 0 {
		return ""
	}
	if unprepared := r.Unprepared(s.Node); unprepared != "" {
		send.WaitsFor = unprepared
	}
	r.plan.Add(send)
	return "its programs"
}

// fetch plans to verify a program and pin its digest, which from then on every copy must have.
func (r *rollout) fetch(program release.Program) {
	from := r.Cluster.Artifacts
	r.plan.Add(plan.Operation{
		ID: "fetch/" + program.String(), Name: "program-fetch", Phase: r.Phase,
		Summary: fmt.Sprintf("fetch %s %s for %s", program.Name, program.Version, program.Arch), Reason: "its digest is not pinned yet",
		Claims: []plan.Claim{{Name: "fetch", Limit: maxFetches}},
		Steps: []plan.Step{{Name: "fetch", Run: func(ctx context.Context, w plan.World) error {
			digest, err := w.Programs.Fetch(ctx, from, program)
			if err != nil {
				return err
			}
			return w.Store.Record(ctx, state.PutPin(program, digest))
		}}},
	})
}
