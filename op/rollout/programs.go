package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	maxFetches        = 4
	maxTransfersToOne = 2
	// So many pushes, or pulls, get a place at once. One that has had it for transferTurn goes on without it,
	// and up to stragglers times as many may do so.
	pushPlaces, pullPlaces = 16, 64
	transferTurn           = 5 * time.Second
	stragglers             = 2
)

// transferClaims puts control planes ahead of workers. Within each kind, and on each node, the plan's order decides.
func transferClaims(n *plan.Node, way slipway.Delivery) []plan.Claim {
	places := pushPlaces
	if way == slipway.DeliveryPull {
		places = pullPlaces
	}
	own := plan.Claim{Name: "transfer/" + n.Address, Limit: maxTransfersToOne, Throttle: true}
	all := plan.Claim{Name: "transfer", Limit: places * (1 + stragglers), RetryLimit: places * stragglers, Throttle: true}
	first := plan.Claim{Name: "transfer/control-planes", Throttle: true}
	if n.ControlPlane {
		first.Limit, first.Lapses = pushPlaces, transferTurn
		all.Limit, all.RetryLimit = all.Limit+pushPlaces, 0
		return []plan.Claim{own, all, first}
	}
	first.Yield = true
	return []plan.Claim{own, first, all, {Name: "transfer/workers", Limit: places, RetryLimit: places / 2, Lapses: transferTurn, Throttle: true}}
}

// supply plans to bring t's programs to the node, well ahead of their use. It names what is still missing, or is empty.
func (r *rollout) supply(s *slot, t target) string {
	return r.send(s.Node, fmt.Sprint(t.Generation.Number), t.Programs)
}

// Stage plans to bring a service's programs to its node at versions that no generation has yet. It names what is still missing, or is empty.
func Stage(v *plan.View, p *plan.Plan, placed plan.Placed, versions release.Versions) string {
	r := &rollout{View: v, plan: p, Component: Component{Name: placed.Service, Phase: slipway.PhaseK8sMaintain}}
	programs := slices.Clone(placed.Programs)
	r.pin(programs, placed.Node, versions)
	return r.send(placed.Node, "next", programs)
}

// Fetch plans to pin a program that no generation has yet, and names that as what to wait for.
func Fetch(v *plan.View, p *plan.Plan, program release.Program) string {
	return (&rollout{View: v, plan: p, Component: Component{Phase: slipway.PhaseK8sMaintain}}).fetch(program)
}

// pin gives the programs their versions, and the digests that are known.
func (r *rollout) pin(programs []service.Program, n *plan.Node, versions release.Versions) {
	for i, p := range programs {
		if !p.Self {
			program := versions.Program(p.Name, n.Report().Host.Arch)
			programs[i].Version, programs[i].Digest = program.Version, r.State.Pins[program]
		}
	}
}

func (r *rollout) send(n *plan.Node, batch string, programs []service.Program) string {
	order, fetch := delivery.Order{Cluster: r.Cluster, Address: n.Address}, ""
	for _, p := range programs {
		if p.Self || p.IsAmong(n.Report().Programs) {
			continue
		}
		program := release.Program{Name: p.Name, Version: p.Version, Arch: n.Report().Host.Arch}
		if p.Digest == "" {
			fetch = r.fetch(program)
		}
		order.Programs = append(order.Programs, delivery.Pinned{Program: program, Digest: p.Digest})
	}
	if len(order.Programs) == 0 {
		return ""
	}
	r.plan.Add(plan.Operation{
		ID: fmt.Sprintf("%s/%s/send/%s", r.Name, n.Address, batch), Name: "program-send",
		Summary: fmt.Sprintf("send %s's programs to %s", r.Name, n.Name()), Address: n.Address, Service: r.Name, Phase: r.Phase,
		Reason:   fmt.Sprintf("it lacks %s %s", order.Programs[0].Name, order.Programs[0].Version),
		WaitsFor: cmp.Or(r.Unprepared(n), fetch),
		Claims:   transferClaims(n, r.Cluster.Artifacts.Delivery),
		Steps:    []plan.Step{deliver(order)},
	})
	return "its programs"
}

func deliver(order delivery.Order) plan.Step {
	return plan.Step{Name: "send", OwnDeadline: true, Run: func(ctx context.Context, w plan.World) error {
		return w.Programs.Deliver(ctx, order, w.Note)
	}}
}

// fetch plans to verify a program and pin its digest, which from then on every copy must have. It names that as what to wait for.
func (r *rollout) fetch(program release.Program) string {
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
	return fmt.Sprintf("%s %s to be fetched", program.Name, program.Version)
}
