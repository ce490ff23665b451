// Package etcd decides about the etcd that holds Kubernetes' data: its one creation, its members and its upkeep.
//
// It never makes a second etcd, never chooses to lose the quorum of a cluster that is meant to have
// three members or more, and never deletes data that is not known to be safe elsewhere. Lost quorum
// is reported and left to a person.
package etcd

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
	"github.com/slipway-k8s/slipway/op/skew"
)

// subject is one decision about etcd.
type subject struct {
	*plan.View
	members
}

func newSubject(v *plan.View) subject {
	return subject{View: v, members: members(v.Seen.Etcd.EtcdStatus)}
}

// Decide adds all that etcd needs.
func Decide(v *plan.View, p *plan.Plan) {
	s := newSubject(v)
	rollout.Decide(v, p, s.component())
	if !s.manages(nil) {
		return
	}
	switch {
	case v.State.Bootstrap == nil:
		s.beginBootstrap(p)
	case !v.Built():
		s.finishBootstrap(p)
	case !s.Healthy:
		s.reportNoQuorum(p)
		s.foreseeDepartures(p)
	default:
		s.changeMembers(p)
		s.deleteFormerData(p)
		s.reclaimSpace(p)
	}
}

// Holds names what must happen before a former control plane is certain to be no member, or is empty.
func Holds(v *plan.View, n *plan.Node) string {
	s := newSubject(v)
	switch _, listed := s.find(n.Address); {
	case !n.Member.ControlPlane || v.State.Bootstrap == nil:
		return ""
	case !v.Built() || !s.Healthy:
		return "etcd"
	case listed:
		return n.Name() + " to leave etcd"
	case s.hasData(n) && !slices.ContainsFunc(v.Hosts, s.keepsData):
		return "a member of etcd that has its data folder"
	}
	return ""
}

// HasData reports whether the node is known to hold the cluster's etcd data.
func HasData(v *plan.View, n *plan.Node) bool {
	return n.Report() != nil && slices.Contains(n.Report().EtcdData, volume(v))
}

func volume(v *plan.View) string {
	if v.State.Bootstrap != nil {
		return v.State.Bootstrap.Volume
	}
	return v.Cluster.Options.Etcd.VolumeName
}

func (s subject) manages(n *plan.Node) bool {
	return s.Manages(n, s.Cluster.Options.Etcd.ManagementState)
}

func (s subject) hasData(n *plan.Node) bool { return HasData(s.View, n) }

// keepsData reports whether the node is a voter with the data on its disk.
func (s subject) keepsData(n *plan.Node) bool {
	m, listed := s.find(n.Address)
	return listed && !m.Learner && s.hasData(n)
}

// founds reports whether the node is one of the first members, and their work is not done yet.
func (s subject) founds(n *plan.Node) bool {
	b := s.State.Bootstrap
	return b != nil && !b.Done && slices.Contains(b.Members, n.Address)
}

// invited reports whether the node is on the member list, and has yet to start for the first time.
func (s subject) invited(n *plan.Node) bool {
	m, listed := s.find(n.Address)
	return s.Built() && s.Healthy && listed && !m.Started && !s.hasData(n)
}

func (s subject) component() rollout.Component {
	var largest int64
	for _, space := range s.Seen.Etcd.Space {
		largest = max(largest, space.Size)
	}
	return rollout.Component{
		Slack: service.TimeForDatabase(largest),
		Name:  service.Etcd, Phase: s.phase(), Render: s.spec, Guard: s.guard, ReadyTogether: !s.Healthy,
		Params:    func(o slipway.Options) slipway.ServiceParams { return o.Etcd.ServiceParams },
		Placement: s.placement, Needs: s.needs, Irrevocable: skew.EtcdRisen(s.View), Commit: s.recordRise,
	}
}

// recordRise notes that etcd's cluster version is about to rise. Written afterwards, that could be held up or lost,
// and the members be taken back to a minor that refuses their data.
func (s subject) recordRise(n *plan.Node) rollout.Guard {
	if !skew.RaisesEtcd(s.View, n) {
		return rollout.Guard{}
	}
	risen := *s.State.Upgrade
	risen.EtcdRisen = true
	return rollout.Guard{Claims: []plan.Claim{plan.Generations}, Steps: []plan.Step{plan.Record("record-upgrade", state.PutUpgrade(risen))}}
}

func (s subject) phase() slipway.Phase {
	switch {
	case !s.Built():
		return slipway.PhaseEtcdBoot
	case !s.Healthy:
		return slipway.PhaseEtcdStart
	}
	return slipway.PhaseEtcdMaintain
}

func (s subject) placement(n *plan.Node) rollout.Placement {
	_, listed := s.find(n.Address)
	have, _ := n.Service(service.Etcd)
	certain := s.Built() && s.Healthy
	switch {
	case s.founds(n):
		return rollout.Present
	case certain && !listed && n.Has(service.Etcd):
		return rollout.Absent
	case n.ControlPlane:
		return rollout.Present
	case !certain && n.Member.ControlPlane && s.hasData(n) && have.Proven.Number == 0:
		// After management_state Removed, a member that is to leave must first come back to make a quorum.
		return rollout.Present
	case !certain || listed:
		// The quorum may depend on it.
		return rollout.Lingering
	}
	return rollout.Absent
}

func (s subject) needs(n *plan.Node) string {
	have, installed := n.Service(service.Etcd)
	_, listed := s.find(n.Address)
	switch {
	case s.founds(n) || s.invited(n):
		return ""
	case !s.Built():
		return "etcd to be created"
	case s.Healthy && (!listed || !s.hasData(n)):
		return fmt.Sprintf("%s to be added to etcd", n.Name())
	case s.Healthy:
		return ""
	case s.hasData(n) && (!installed || have.State == service.Crashing || have.Sick || !have.Confirmed):
		// Without a quorum, new settings go only where the present ones do not even run.
		return ""
	}
	return "etcd's quorum"
}
