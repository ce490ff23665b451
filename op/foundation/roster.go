package foundation

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/plan"
)

// keepRoster enters the file's nodes once they have answered, and keeps their entries current.
func keepRoster(v *plan.View, p *plan.Plan, doubt string) {
	ranges := newPodRanges(v)
	var changes []state.Change
	var first string
	for _, n := range v.Nodes {
		if n.Leaving || !n.Enrolled && (n.Report() == nil || !v.Manages(n, "")) {
			continue
		}
		member := n.Member
		member.Address, member.Hostname, member.User, member.DetachedAt = n.Address, n.Hostname, n.User, time.Time{}
		member.SSH, member.SecondaryAddress = n.SSH, n.SecondaryAddress
		member.ControlPlane = n.ControlPlane || member.ControlPlane && !demoted(v, n)
		for i, share := range []*netip.Prefix{&member.PodSubnet, &member.SecondaryPodSubnet}[:len(ranges)] {
			if !ranges[i].provide(share) {
				p.Add(plan.Operation{
					ID: "pod-range/" + n.Address, Name: "roster-update", Summary: "give " + n.Name() + " a pod range", Reason: "it has none", Address: n.Address,
					Problem: "all ranges of pod_network.subnet are taken, some by nodes that are still leaving; wait for those, or take this node out of the file",
				})
				break
			}
		}
		if member != n.Member {
			if changes = append(changes, state.PutMember(member)); first == "" {
				first = n.Name()
			}
		}
	}
	if len(changes) == 0 {
		return
	}
	reason := "the entry of " + first + " is missing or out of date"
	if len(changes) > 1 {
		reason = fmt.Sprintf("%d entries are missing or out of date", len(changes))
	}
	p.Add(plan.Operation{
		ID: "roster", Name: "roster-update", Summary: "update the roster of nodes", Reason: reason, Phase: slipway.PhaseRivers, WaitsFor: doubt,
		Claims: []plan.Claim{plan.Roster}, Steps: []plan.Step{plan.Record("record-nodes", changes...)},
	})
}

// demoted reports whether a former control plane is known to serve neither etcd nor the API.
func demoted(v *plan.View, n *plan.Node) bool {
	return n.Report() != nil && n.Outlives(service.Etcd, service.APIServer) == "" && etcd.Holds(v, n) == ""
}

// podRanges hands out the lowest free shares of one pod subnet. The roster holds them, not the Node
// objects, so that a node's pods keep their addresses when its Node is deleted.
type podRanges struct {
	subnet netip.Prefix
	bits   int
	taken  map[netip.Prefix]bool
	next   netip.Addr
}

// newPodRanges returns those of each family, the primary one first.
func newPodRanges(v *plan.View) []*podRanges {
	network := v.Cluster.PodNetwork
	if network == nil {
		return nil
	}
	taken := map[netip.Prefix]bool{}
	for _, member := range v.State.Roster {
		taken[member.PodSubnet], taken[member.SecondaryPodSubnet] = true, true
	}
	var ranges []*podRanges
	for _, subnet := range network.Subnets() {
		ranges = append(ranges, &podRanges{subnet: subnet, bits: network.NodeBits(subnet), taken: taken, next: subnet.Addr()})
	}
	return ranges
}

// provide replaces a share that is none of this subnet's, and reports false if no other is free.
func (r *podRanges) provide(share *netip.Prefix) bool {
	if r.subnet.Overlaps(*share) && share.Bits() == r.bits {
		return true
	}
	for r.subnet.Contains(r.next) {
		*share = netip.PrefixFrom(r.next, r.bits)
		if r.next = after(*share); !r.taken[*share] {
			return true
		}
	}
	*share = netip.Prefix{}
	return false
}

// after returns the first address beyond a range.
func after(p netip.Prefix) netip.Addr {
	bytes := p.Addr().AsSlice()
	for bit := p.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last.Next()
}
