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
	case to < from && NoWayBack(v, service.Etcd, have), to < release.Minor(Lowest(v, service.Etcd, have)) && !seenBelow(v, from, nil):
		return fmt.Sprintf("a kubernetes_version that goes with etcd 3.%d, since etcd cannot go back from %s", from, have.Version)
	}
	return ""
}

func runsEtcdBelow(n *plan.Node, minor int) bool {
	have, installed := n.Service(service.Etcd)
	return installed && release.Minor(have.Version) < minor
}

// seenBelow reports whether a host, other than the one given, is seen with etcd at an older minor.
func seenBelow(v *plan.View, minor int, except *plan.Node) bool {
	return slices.ContainsFunc(v.Hosts, func(n *plan.Node) bool { return n != except && runsEtcdBelow(n, minor) })
}

func silent(n *plan.Node) bool { return n.Report() == nil && n.Member.ControlPlane }

// members counts the hosts that have etcd, or may have.
func members(v *plan.View) (count int) {
	for _, n := range v.Hosts {
		if n.Has(service.Etcd) || silent(n) {
			count++
		}
	}
	return count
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

// EtcdMayHaveReached reports whether nothing that is seen rules out that etcd's cluster version is at that minor.
// etcd raises it by itself once its last member runs the minor, and an older member then refuses the data.
func EtcdMayHaveReached(v *plan.View, minor int) bool {
	// The only member must be able to go back from a version that never came up, or the cluster would stay down.
	several := members(v) > 1
	return !seenBelow(v, minor, nil) && slices.ContainsFunc(v.Hosts, func(n *plan.Node) bool {
		have, installed := n.Service(service.Etcd)
		return installed && (several || have.Healthy || have.Confirmed)
	})
}

// inEtcdStep reports whether the recorded upgrade is taking etcd to a new minor.
func inEtcdStep(v *plan.View) bool {
	u := v.State.Upgrade
	return u != nil && release.Minor(u.From.Etcd) < release.Minor(v.Wanted.Versions.Etcd)
}

// RaisesEtcd reports whether the node is the last of several members to move in the present step, and the record has yet to say so.
func RaisesEtcd(v *plan.View, n *plan.Node) bool {
	return inEtcdStep(v) && !v.State.Upgrade.EtcdRisen && members(v) > 1 && !seenBelow(v, release.Minor(v.Wanted.Versions.Etcd), n)
}

// EtcdRisen reports whether etcd's cluster version may have risen in the present step. The record says so before
// the last member moves, so without that a silent control plane counts as one that is left at the old minor.
func EtcdRisen(v *plan.View) bool {
	if !inEtcdStep(v) {
		return false
	}
	return v.State.Upgrade.EtcdRisen || !slices.ContainsFunc(v.Hosts, silent) && EtcdMayHaveReached(v, release.Minor(v.Wanted.Versions.Etcd))
}

// NoWayBack reports whether a service must keep the version that it has, even if that does not prove itself.
func NoWayBack(v *plan.View, name service.Name, have service.Status) bool {
	minor := release.Minor(have.Version)
	if name != service.Etcd || release.Minor(v.ProvenVersions(have).Etcd) >= minor {
		return false
	}
	if inEtcdStep(v) {
		return EtcdRisen(v)
	}
	return EtcdMayHaveReached(v, minor)
}
