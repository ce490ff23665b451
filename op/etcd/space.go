package etcd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	mebibyte = 1 << 20
	// worthReclaiming is the least free space in a database for which a member is paused.
	worthReclaiming = 100 * mebibyte
	// defragmentRest keeps a busy cluster, which frees as much at every compaction, from being paused as often.
	defragmentRest = 24 * time.Hour
)

// reclaimSpace defragments members, one at a time, and recovers from a full database.
func (s subject) reclaimSpace(p *plan.Plan) {
	if slices.ContainsFunc(s.Members, func(m slipway.EtcdMember) bool { return m.NoSpace }) {
		s.recoverFromNoSpace(p)
		return
	}
	for _, m := range s.Members {
		space := s.Seen.Etcd.Space[m.Address]
		n, free := s.Node(m.Address), space.Size-space.InUse
		if free < worthReclaiming || free < space.InUse || n == nil || !n.Enrolled || s.Now.Sub(n.Member.DefragmentedAt) < defragmentRest {
			continue
		}
		// A member serves nothing meanwhile, and tidiness is not worth the quorum.
		if !m.InSync || !s.canPause(m.Address) || !s.manages(n) || !n.ControlPlane {
			continue
		}
		member := n.Member
		member.DefragmentedAt = s.Now
		o := s.memberOperation("defragment", "defragment", m.Address, "over half of its database is free space")
		o.Claims = append(o.Claims, plan.ServiceClaim(service.Etcd, m.Address), plan.Roster)
		o.Steps = []plan.Step{stepAside(m.Address, members.canPause), defragment(m.Address), plan.Record("record-time", state.PutMember(member))}
		p.Add(o)
	}
}

func (s subject) recoverFromNoSpace(p *plan.Plan) {
	o := plan.Operation{
		ID: "etcd/no-space", Name: "etcd-recover-space", Summary: "compact and defragment etcd", Reason: "its database is full, so it refuses writes",
		Service: service.Etcd, Phase: slipway.PhaseEtcdMaintain, Claims: []plan.Claim{plan.Quorum},
		Steps: []plan.Step{{Name: "compact", Run: func(ctx context.Context, w plan.World) error { return w.Etcd.Compact(ctx) }}},
	}
	for _, m := range s.Members {
		if !m.InSync || !s.manages(s.Node(m.Address)) {
			continue
		}
		// Writes are refused already, so this goes ahead even where the quorum pauses with the member.
		if s.canPause(m.Address) {
			o.Steps = append(o.Steps, stepAside(m.Address, members.canPause))
		} else {
			o.Outage = "etcd has no member to spare, so reads pause while each is defragmented"
		}
		o.Claims = append(o.Claims, plan.ServiceClaim(service.Etcd, m.Address))
		o.Steps = append(o.Steps, defragment(m.Address))
	}
	o.Steps = append(o.Steps, plan.Step{Name: "disarm-alarm", Run: func(ctx context.Context, w plan.World) error {
		spaces := w.Etcd.Observe(ctx).Space
		for _, address := range slices.Sorted(maps.Keys(spaces)) {
			if space := spaces[address]; space.Quota > 0 && space.Size > space.Quota/100*95 {
				return stillFull{address, space}
			}
		}
		return w.Etcd.DisarmNoSpace(ctx)
	}})
	p.Add(o)
}

func defragment(address string) plan.Step {
	return plan.Step{Name: "defragment", Run: func(ctx context.Context, w plan.World) error { return w.Etcd.Defragment(ctx, address) }}
}

type stillFull struct {
	address string
	space   observed.EtcdSpace
}

func (e stillFull) Error() string {
	return fmt.Sprintf("etcd on %s holds %d MiB of live data, and its quota is %d MiB; raise --quota-backend-bytes in options.etcd.extra_args",
		e.address, e.space.Size/mebibyte, e.space.Quota/mebibyte)
}

func (stillFull) Permanent() bool { return true }
