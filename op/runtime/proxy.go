package runtime

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	proxyEnv = parts.ConfigDir + "/containerd-proxy.env"
	// mostBlocks bounds the ranges that stand for the nodes' addresses.
	mostBlocks = 64
)

// proxyFile is containerd's environment, which CNI plugins inherit and containers do not. It is live,
// so that a node in a new range restarts nothing.
func proxyFile(pulls state.Pulls, direct string) service.File {
	p, content := pulls.Proxy, ""
	scheme, server, _ := strings.Cut(strings.TrimRight(p.URL, "/"), "://")
	if p.Credential != "" {
		server, content = service.InURL.Of(p.Credential)+"@"+server, stamp(pulls, p.Credential)
	}
	content += fmt.Sprintf("HTTP_PROXY=\"%s\"\nHTTPS_PROXY=\"%[1]s\"\nNO_PROXY=\"%s\"\n", scheme+"://"+server, strings.Join(append([]string{direct}, p.NoProxy...), ","))
	return service.File{Path: proxyEnv, Mode: 0o600, Content: content, Live: true, Template: p.Credential != ""}
}

// ownNetworks lists, for NO_PROXY, all that belongs to the cluster.
func ownNetworks(v *plan.View) string {
	c := v.Cluster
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
