// Package network describes the built-in pod network, which runs only if the cluster file has pod_network.
package network

import (
	"encoding/json"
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
const version = "pod-network-3"

// PodNetwork keeps a node's routes, masquerading and CNI configuration.
func PodNetwork(v *plan.View) rollout.Component {
	var subnets []netip.Prefix
	if v.Cluster.PodNetwork != nil {
		subnets = v.Cluster.PodNetwork.Subnets()
	}
	// The list of all nodes is encoded and hashed once, or a pass would be quadratic.
	shared := parts.Helper(service.PodNetwork, "network", version, struct{}{}, true)
	shared.CleanupArgs = []string{"network", "--remove"}
	file := shared.Files[0].WithContent(config(v, subnets))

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
		Steady: true, Basis: file.ContentDigest,
		Render: func(n *plan.Node, _ state.Settings) service.Spec {
			spec := shared
			spec.Programs, spec.Files = slices.Clone(shared.Programs), []service.File{file}
			spec.Args = append(slices.Clip(shared.Args), "--address="+n.Address)
			return spec
		},
	}
}

// config is the same on every node. It is compact, since each node is sent all of it whenever one comes or goes.
func config(v *plan.View, subnets []netip.Prefix) string {
	var whole podnet.Config
	for i, subnet := range subnets {
		stack := &whole
		if i > 0 {
			whole.Secondary = &podnet.Config{}
			stack = whole.Secondary
		}
		stack.Subnet = subnet
		for _, n := range v.Nodes {
			if share, ok := shareOf(n, subnet); ok {
				if i > 0 {
					share.Primary = parts.Address(n.Node)
				}
				stack.Nodes = append(stack.Nodes, share)
			}
		}
		slices.SortFunc(stack.Nodes, func(a, b podnet.Node) int { return a.Address.Compare(b.Address) })
	}
	encoded, _ := json.Marshal(whole) // Addresses always encode.
	return string(encoded) + "\n"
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
