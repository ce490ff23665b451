// Package noproxy says what nodes reach without the HTTP proxy. The list stays short however many nodes there are.
package noproxy

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
)

// mostBlocks bounds the ranges that stand for the nodes' addresses.
const mostBlocks = 64

// OwnNetworks lists, for NO_PROXY, all that belongs to the cluster.
func OwnNetworks(c *slipway.Cluster) string {
	own := []string{"localhost", "127.0.0.0/8", "::1", ".svc", "." + c.ClusterDomain(), c.ServiceSubnet}
	if c.PodNetwork != nil {
		own = append(own, c.PodNetwork.Subnet)
	}
	if host := c.APIEndpointHost(); host != "" {
		own = append(own, host)
	}
	var addresses []netip.Addr
	for _, n := range c.Nodes {
		addresses = append(addresses, n.Addresses()...)
	}
	return strings.Join(append(own, covering(addresses)...), ",")
}

// covering returns the addresses' /24 or /64 ranges, widened until they are few.
func covering(addresses []netip.Addr) []string {
	for wider := 0; ; wider++ {
		blocks := map[netip.Prefix]bool{}
		for _, address := range addresses {
			bits := 24 - wider
			if address.Is6() {
				bits = 64 - 3*wider
			}
			blocks[netip.PrefixFrom(address, max(bits, 0)).Masked()] = true
		}
		if len(blocks) > mostBlocks {
			continue
		}
		var texts []string
		for _, block := range slices.SortedFunc(maps.Keys(blocks), netip.Prefix.Compare) {
			texts = append(texts, block.String())
		}
		return texts
	}
}
