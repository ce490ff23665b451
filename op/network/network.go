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

// version must rise when a change to the program is worth restarting it on every node.
const version = "pod-network-1"

// PodNetwork keeps a node's routes, masquerading and CNI configuration.
func PodNetwork(v *plan.View) rollout.Component {
	var all podnet.Config
	if v.Cluster.PodNetwork != nil {
		subnet, _ := netip.ParsePrefix(v.Cluster.PodNetwork.Subnet)
		all.Subnet = subnet.Masked()
	}
	for _, n := range v.Nodes {
		if all.Subnet.Overlaps(n.Member.PodSubnet) {
			all.Nodes = append(all.Nodes, podnet.Node{Address: parts.Address(n.Node), Subnet: n.Member.PodSubnet})
		}
	}
	slices.SortFunc(all.Nodes, func(a, b podnet.Node) int { return a.Address.Compare(b.Address) })

	return rollout.Component{
		Name: service.PodNetwork, Phase: slipway.PhaseK8sStart, Loses: "the node's running pods lose their network",
		Placement: func(n *plan.Node) rollout.Placement {
			if v.Cluster.PodNetwork == nil {
				return rollout.Absent
			}
			return rollout.Everywhere(n)
		},
		Needs: func(n *plan.Node) string {
			if !all.Subnet.Overlaps(n.Member.PodSubnet) {
				return "a pod range for " + n.Name()
			}
			return ""
		},
		Render: func(n *plan.Node, _ state.Settings) service.Spec {
			config := all
			config.Address = parts.Address(n.Node)
			spec := parts.Helper(service.PodNetwork, "network", version, config, true)
			spec.CleanupArgs = []string{"network", "--remove"}
			return spec
		},
	}
}
