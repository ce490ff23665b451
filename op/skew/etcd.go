package skew

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// etcdUpdate lets a member go up by one minor in a healthy cluster, and down only while another is left there.
func etcdUpdate(v *plan.View, n *plan.Node, have service.Status) string {
	wanted := v.Wanted.Versions.Etcd
	switch from, to := release.Minor(have.Version), release.Minor(wanted); {
	case to > from:
		return EtcdMayRise(v, wanted, n)
	case to < release.Minor(Lowest(v, service.Etcd, have)) && !slices.ContainsFunc(v.Hosts, func(host *plan.Node) bool { return runsEtcdBelow(host, from) }):
		return fmt.Sprintf("a kubernetes_version that goes with etcd 3.%d, since etcd cannot go back from %s", from, have.Version)
	}
	return ""
}

func runsEtcdBelow(n *plan.Node, minor int) bool {
	have, installed := n.Service(service.Etcd)
	return installed && release.Minor(have.Version) < minor
}

// EtcdMayRise names what keeps members from starting that version, or is empty. The one that is to move, if any, need not be in sync.
func EtcdMayRise(v *plan.View, version string, mover *plan.Node) string {
	if !v.Seen.Etcd.Healthy {
		return "etcd"
	}
	for _, m := range v.Seen.Etcd.Members {
		n := v.Node(m.Address)
		if n == nil || !n.Has(service.Etcd) || n != mover && (!m.InSync || m.Learner) {
			return fmt.Sprintf("etcd member %s to be in sync", v.NameOf(m.Address))
		}
		if have, _ := n.Service(service.Etcd); !release.EtcdMayJoin(version, have.Version) {
			return fmt.Sprintf("etcd on %s to be updated, since no way leads from its %s straight to %s", n.Name(), have.Version, version)
		}
	}
	return ""
}

// EtcdRisen reports whether etcd's cluster version may have risen in the present step. etcd raises it by itself
// once its last member runs the new minor, and an older member then refuses the data.
func EtcdRisen(v *plan.View) bool {
	u, minor := v.State.Upgrade, release.Minor(v.Wanted.Versions.Etcd)
	if u == nil || release.Minor(u.From.Etcd) >= minor {
		return false
	}
	if u.EtcdRisen {
		return true
	}
	members, cameUp := 0, false
	for _, n := range v.Hosts {
		if runsEtcdBelow(n, minor) || n.Report() == nil && n.Member.ControlPlane {
			return false
		}
		if n.Has(service.Etcd) {
			members, cameUp = members+1, cameUp || n.Healthy(service.Etcd)
		}
	}
	// The only member must be able to go back from a version that never came up, or the cluster would stay down.
	return members > 1 || cameUp
}

// NoWayBack reports whether a service must keep the version that it has, even if that does not prove itself.
func NoWayBack(v *plan.View, name service.Name, have service.Status) bool {
	return name == service.Etcd && release.Minor(v.ProvenVersions(have).Etcd) < release.Minor(have.Version) && EtcdRisen(v)
}
