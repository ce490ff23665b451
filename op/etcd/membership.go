package etcd

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rivers"
)

// deadAfter keeps a member that is merely slow for a moment from being removed before its successor has joined.
const deadAfter = 20 * time.Second

// changeMembers makes the member list that of the file's control planes, one change at a time.
// Dead members go before new ones come, and live ones only after.
func (s subject) changeMembers(p *plan.Plan) {
	for _, m := range s.Members {
		n := s.Node(m.Address)
		switch {
		case !s.manages(n):
		case n == nil && m.Started:
			// It may have joined after the backup that this store was restored from.
			o := s.memberOperation("account for", "wait-cluster", m.Address, "the store has never heard of it")
			o.Problem = "add it to the cluster file as a control plane; to be rid of it, then take it out again"
			p.Add(o)
		case n == nil || !n.ControlPlane:
			s.dismiss(p, m)
		case m.Started && n.Report() != nil && !s.hasData(n):
			s.discardWiped(p, m)
		case m.Learner && !m.Started && s.hasData(n) && crashing(n):
			s.discardMisled(p, m)
		case m.Learner:
			s.promote(p, m)
		case !m.InSync && n.Healthy(service.Etcd):
			o := s.memberOperation("wait for", "wait-cluster", m.Address, m.Message)
			o.WaitsFor, o.Settling = "it to catch up", true
			p.Add(o)
		}
	}
	for _, n := range s.ControlPlanes {
		if _, listed := s.find(n.Address); !listed && s.manages(n) {
			s.invite(p, n)
		}
	}
}

// foreseeDepartures lists the removals that will follow once etcd answers, so that nobody agrees to a file without seeing them.
func (s subject) foreseeDepartures(p *plan.Plan) {
	for _, n := range s.Hosts {
		if !n.ControlPlane && s.manages(n) {
			o := s.dismissal(n.Address)
			o.WaitsFor = "etcd"
			p.Add(o)
		}
	}
}

func (s subject) memberOperation(verb, name, address, reason string) plan.Operation {
	return plan.Operation{
		ID: "etcd/member/" + address + "/" + name, Name: "etcd-" + name, Summary: fmt.Sprintf("%s etcd member %s", verb, s.NameOf(address)),
		Reason: reason, Address: address, Service: service.Etcd, Phase: slipway.PhaseEtcdMaintain, Claims: []plan.Claim{plan.Quorum},
	}
}

func (s subject) dismissal(address string) plan.Operation {
	o := s.memberOperation("remove", "remove-member", address, "it is not a control plane in the cluster file")
	o.Destructive = fmt.Sprintf("%s leaves etcd, and its copy of the data is deleted", s.NameOf(address))
	return o
}

func (s subject) dismiss(p *plan.Plan, m slipway.EtcdMember) {
	o := s.dismissal(m.Address)
	if !m.Learner {
		o.WaitsFor = cmp.Or(s.unsafeRemoval(m), s.missingVoter(m))
		o.Settling, o.Until = !m.InSync && s.canRemove(m.Address), s.Seen.Outages.Members[m.ID].Add(deadAfter)
	}
	o.Steps = []plan.Step{plan.StillWanted(s.View), stepAside(m.Address, members.canRemove), remove(m.ID)}
	p.Add(o)
}

func (s subject) unsafeRemoval(m slipway.EtcdMember) string {
	if s.canRemove(m.Address) {
		return ""
	}
	return fmt.Sprintf("enough members to keep etcd's quorum without %s", s.NameOf(m.Address))
}

// missingVoter names what a member that still works should stay for, or is empty.
func (s subject) missingVoter(leaving slipway.EtcdMember) string {
	if !leaving.InSync {
		if n := s.Node(leaving.Address); n != nil && n.Seen.Connecting {
			return "a connection to " + n.Name()
		}
		if s.Now.Sub(s.Seen.Outages.Members[leaving.ID]) < deadAfter {
			return fmt.Sprintf("%s to come back in sync, or to stay out for %s", s.NameOf(leaving.Address), deadAfter)
		}
		return ""
	}
	for _, n := range s.ControlPlanes {
		if m, _ := s.find(n.Address); (s.manages(n) || n.Resting) && (!m.InSync || m.Learner || !s.hasData(n)) {
			return n.Name() + " to be a full member of etcd"
		}
	}
	return rivers.EtcdLag(s.View)
}

// discardWiped takes a member that lost its data off the list. It joins again under a new ID, since raft trusts a member to remember.
func (s subject) discardWiped(p *plan.Plan, m slipway.EtcdMember) {
	o := s.memberOperation("rebuild", "remove-member", m.Address, "it has lost its data")
	if o.WaitsFor = s.unsafeRemoval(m); o.WaitsFor == "" && m.InSync {
		o.WaitsFor = rivers.EtcdLag(s.View)
	}
	o.Steps = []plan.Step{checkNoData(volume(s.View), m.Address), stepAside(m.Address, members.canRemove), remove(m.ID)}
	p.Add(o)
}

// discardMisled takes a learner off the list that cannot start, since the data of an earlier member has
// turned up in its folder. The next invitation sets that data aside.
func (s subject) discardMisled(p *plan.Plan, m slipway.EtcdMember) {
	o := s.memberOperation("rebuild", "remove-member", m.Address, "it has never joined, and does not start with the data that it has")
	o.Steps = []plan.Step{remove(m.ID)}
	p.Add(o)
}

func crashing(n *plan.Node) bool {
	have, _ := n.Service(service.Etcd)
	return have.State == service.Crashing
}

func remove(id uint64) plan.Step {
	return plan.Step{Name: "remove-member", Run: func(ctx context.Context, w plan.World) error { return w.Etcd.Remove(ctx, id) }}
}

// invite adds a learner, which has no vote, so a node that never catches up costs the quorum nothing.
func (s subject) invite(p *plan.Plan, n *plan.Node) {
	o := s.memberOperation("add", "add-member", n.Address, "it is a control plane, and not on the member list")
	o.WaitsFor = cmp.Or(s.Unprepared(n), n.Outlives(service.Etcd), s.unsettledMember())
	o.Claims = append(o.Claims, plan.ServiceClaim(service.Etcd, n.Address))
	address, volume := n.Address, volume(s.View)
	o.Steps = []plan.Step{
		checkNotMember(address),
		{Name: "set-aside-old-data", Run: func(ctx context.Context, w plan.World) error {
			return w.Nodes.Node(address).SetAsideEtcdData(ctx, volume)
		}},
		{Name: "add-learner", Run: func(ctx context.Context, w plan.World) error { return w.Etcd.AddLearner(ctx, address) }},
	}
	p.Add(o)
}

// unsettledMember names a member on whose account etcd would refuse another, or is empty.
func (s subject) unsettledMember() string {
	for _, m := range s.Members {
		if m.Learner {
			return s.NameOf(m.Address) + " to finish joining etcd"
		}
		if !m.InSync {
			return fmt.Sprintf("etcd member %s, which is not in sync", s.NameOf(m.Address))
		}
	}
	return ""
}

func (s subject) promote(p *plan.Plan, m slipway.EtcdMember) {
	o := s.memberOperation("promote", "promote-member", m.Address, "it is still a learner")
	if !m.InSync {
		o.Settling = m.Started
		o.WaitsFor = fmt.Sprintf("%s to catch up with etcd (%s); if this lasts, check that port 2380 is open between the control planes", s.NameOf(m.Address), m.Message)
	}
	o.Steps = []plan.Step{{Name: "promote-member", Run: func(ctx context.Context, w plan.World) error {
		if now, _ := members(w.Etcd.Observe(ctx).EtcdStatus).find(m.Address); !now.InSync || now.ID != m.ID {
			return plan.Stalef("the learner on %s is no longer in sync", m.Address)
		}
		return w.Etcd.Promote(ctx, m.ID)
	}}}
	p.Add(o)
}

// deleteFormerData keeps a demoted node from holding a copy of the whole cluster.
func (s subject) deleteFormerData(p *plan.Plan) {
	for _, n := range s.Nodes {
		if n.ControlPlane || n.Leaving || !s.hasData(n) || !s.manages(n) {
			continue
		}
		address, volume := n.Address, volume(s.View)
		o := s.memberOperation("delete the data of former", "destroy-member", address, "it is a worker")
		o.Destructive = fmt.Sprintf("the copy of etcd's data on %s is deleted", n.Name())
		o.WaitsFor = cmp.Or(Holds(s.View, n), n.Outlives(service.Etcd))
		o.Steps = []plan.Step{plan.StillWanted(s.View), checkNotMember(address), checkKeptElsewhere(volume), {Name: "delete-data", Run: func(ctx context.Context, w plan.World) error {
			return w.Nodes.Node(address).DeleteEtcdData(ctx, volume)
		}}}
		p.Add(o)
	}
}
