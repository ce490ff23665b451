package etcd

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

// guard lets a running member stop only if the quorum does not depend on it.
func (s subject) guard(n *plan.Node) rollout.Guard {
	if !s.Built() {
		return rollout.Guard{}
	}
	guard := rollout.Guard{Claims: []plan.Claim{plan.Quorum}}
	m, _ := s.find(n.Address)
	have, _ := n.Service(service.Etcd)
	switch {
	case s.canPause(n.Address):
		guard.Steps = []plan.Step{stepAside(n.Address, members.canPause)}
		if n.ControlPlane && len(s.ControlPlanes) < 3 {
			guard.Outage = "if other members have left by then, etcd and the API are down while this one restarts"
		}
	case have.State == service.Running && !have.Sick && !s.hasData(n):
		guard.WaitsFor = fmt.Sprintf("a person: the data folder on %s is gone, and the running process holds what is left of it", n.Name())
	case !m.InSync && !n.Healthy(service.Etcd), have.Sick && !s.hasData(n):
		guard.Steps = []plan.Step{checkStillDown(n.Address)}
	case s.tooSmall() && s.manages(n):
		guard.Outage = "with fewer than three members, etcd and the API are down while one restarts"
	default:
		guard.WaitsFor = fmt.Sprintf("enough members to keep etcd's quorum without %s", n.Name())
	}
	return guard
}

// GuardMachine is for what takes a whole control plane down, whether or not it answers.
func GuardMachine(v *plan.View, n *plan.Node) rollout.Guard {
	s := newSubject(v)
	switch {
	case !s.Built():
		return rollout.Guard{WaitsFor: "etcd to be created"}
	case n.Report() != nil:
		return s.guard(n)
	case s.canPause(n.Address):
		return rollout.Guard{Steps: []plan.Step{stepAside(n.Address, members.canPause)}}
	case slices.ContainsFunc(s.Hosts, func(host *plan.Node) bool { return host.Seen.Connecting }):
		return rollout.Guard{WaitsFor: "a connection to the control planes"}
	case s.tooSmall():
		return rollout.Guard{Outage: "with fewer than three members, etcd is down until it is back"}
	case s.Healthy:
		// The quorum stands, and the members that answer are too few to be it.
		return rollout.Guard{WaitsFor: fmt.Sprintf("enough members to keep etcd's quorum without %s", n.Name())}
	}
	return rollout.Guard{Outage: "etcd shows no quorum", Steps: []plan.Step{{Name: "check-quorum", Run: func(ctx context.Context, w plan.World) error {
		if w.Etcd.Observe(ctx).Healthy {
			return plan.Stalef("etcd has a quorum after all")
		}
		return nil
	}}}}
}

// OthersLag names what keeps etcd from being in full health apart from a node, or is empty.
func OthersLag(v *plan.View, n *plan.Node) string {
	if !v.Seen.Etcd.Healthy {
		return "etcd"
	}
	for _, m := range v.Seen.Etcd.Members {
		if m.Address != n.Address && (!m.InSync || m.Learner) {
			return fmt.Sprintf("etcd member %s to be in sync", v.NameOf(m.Address))
		}
	}
	return ""
}

// tooSmall reports whether etcd neither has nor is meant to have the members to spare one.
func (s subject) tooSmall() bool {
	voters, _ := s.voters("")
	return len(s.ControlPlanes) < 3 && voters < 3 && (s.Healthy || len(s.Hosts) < 3)
}

// stepAside asks etcd afresh whether it can do without a member, and takes the leadership off that
// member, so that no request is lost in an election.
func stepAside(address string, spare func(members, string) bool) plan.Step {
	return plan.Step{Name: "check-quorum", Run: func(ctx context.Context, w plan.World) error {
		now := members(w.Etcd.Observe(ctx).EtcdStatus)
		if !spare(now, address) {
			return plan.Stalef("etcd's quorum now depends on %s", address)
		}
		if heir, needed := now.heir(address); needed {
			return w.Etcd.MoveLeader(ctx, heir)
		}
		return nil
	}}
}

// checkStillDown makes sure afresh that a member is not serving, so that stopping it costs nothing.
func checkStillDown(address string) plan.Step {
	return plan.Step{Name: "check-quorum", Run: func(ctx context.Context, w plan.World) error {
		report, err := w.Nodes.Node(address).Probe(ctx)
		if err != nil {
			return err
		}
		if report.Services[service.Etcd].Healthy {
			return plan.Stalef("etcd on %s has recovered", address)
		}
		return nil
	}}
}

// checkNoData makes sure afresh that the nodes hold no data in the volume.
func checkNoData(volume string, addresses ...string) plan.Step {
	return plan.Step{Name: "check-no-data", Run: func(ctx context.Context, w plan.World) error {
		for _, address := range addresses {
			report, err := w.Nodes.Node(address).Probe(ctx)
			if err != nil {
				return err
			}
			if slices.Contains(report.EtcdData, volume) {
				return plan.Stalef("%s has etcd data", address)
			}
		}
		return nil
	}}
}

// checkNotMember makes sure afresh that a healthy etcd lives without the node, so that the node's data is a stale copy.
func checkNotMember(address string) plan.Step {
	return plan.Step{Name: "check-not-member", Run: func(ctx context.Context, w plan.World) error {
		now := members(w.Etcd.Observe(ctx).EtcdStatus)
		if _, listed := now.find(address); listed || !now.Healthy {
			return plan.Stalef("etcd may still need the data on %s", address)
		}
		return nil
	}}
}

// checkKeptElsewhere makes sure afresh that a voter has the data on its disk. A process goes on serving after its folder is gone.
func checkKeptElsewhere(volume string) plan.Step {
	return plan.Step{Name: "check-other-copy", Run: func(ctx context.Context, w plan.World) error {
		for _, m := range w.Etcd.Observe(ctx).Members {
			if !m.InSync || m.Learner {
				continue
			}
			if report, err := w.Nodes.Node(m.Address).Probe(ctx); err == nil && slices.Contains(report.EtcdData, volume) {
				return nil
			}
		}
		return plan.Stalef("no member of etcd is known to have its data folder")
	}}
}

// CheckReleased gives the steps that confirm Holds afresh.
func CheckReleased(v *plan.View, n *plan.Node) []plan.Step {
	if !HasData(v, n) {
		return nil
	}
	return []plan.Step{checkNotMember(n.Address), checkKeptElsewhere(volume(v))}
}
