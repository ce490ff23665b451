// Package network describes the built-in pod network, which runs only if the cluster file has pod_network.
package network

import (
	"net/netip"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/podnet"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

// The versions must rise when a change to the program is worth restarting it on every node.
// A cluster with IPv6 has its own, since the first program cannot read its file.
const (
	versionIPv4 = "pod-network-1"
	versionIPv6 = "pod-network-2"
)

// PodNetwork keeps a node's routes, masquerading and CNI configuration.
func PodNetwork(v *plan.View) rollout.Component {
	var subnets []netip.Prefix
	if v.Cluster.PodNetwork != nil {
		subnets = v.Cluster.PodNetwork.Subnets()
	}
	version := versionIPv4
	stacks := make([]podnet.Config, len(subnets))
	for i, subnet := range subnets {
		stacks[i].Subnet = subnet
		for _, n := range v.Nodes {
			if share, ok := shareOf(n, subnet); ok {
				stacks[i].Nodes = append(stacks[i].Nodes, share)
			}
		}
		slices.SortFunc(stacks[i].Nodes, func(a, b podnet.Node) int { return a.Address.Compare(b.Address) })
		if subnet.Addr().Is6() {
			version = versionIPv6
		}
	}

	return rollout.Component{
		Name: service.PodNetwork, Phase: slipway.PhaseK8sStart, Loses: "the node's running pods lose their network",
		Placement: func(n *plan.Node) rollout.Placement {
			if v.Cluster.PodNetwork == nil {
				return rollout.Absent
			}
			return rollout.Everywhere(n)
		},
		Needs: func(n *plan.Node) string {
			for _, subnet := range subnets {
				if _, ok := shareOf(n, subnet); !ok {
					return "a pod range for " + n.Name()
				}
			}
			return ""
		},
		Render: func(n *plan.Node, _ state.Settings) service.Spec {
			var config podnet.Config
			for i, stack := range stacks {
				share, _ := shareOf(n, stack.Subnet)
				stack.Address = share.Address
				if i == 0 {
					config = stack
				} else {
					config.Secondary = &stack
				}
			}
			spec := parts.Helper(service.PodNetwork, "network", version, config, true)
			spec.CleanupArgs = []string{"network", "--remove"}
			return spec
		},
	}
}

// shareOf returns a node's address in the family of a pod subnet and its range there, and whether it has both.
func shareOf(n *plan.Node, subnet netip.Prefix) (share podnet.Node, ok bool) {
	for _, address := range n.Addresses() {
		if address.Is4() == subnet.Addr().Is4() {
			share.Address = address
		}
	}
	for _, pods := range n.Member.PodSubnets() {
		if subnet.Overlaps(pods) {
			share.Subnet = pods
		}
	}
	return share, share.Address.IsValid() && share.Subnet.IsValid()
}
