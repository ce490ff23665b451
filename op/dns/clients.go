package dns

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/op/parts"
)

// privateRanges are where a network plugin most likely puts its pods.
var privateRanges = slipway.ParseSubnets("10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,fc00::/7")

// accessRules says whom a node's cache answers, as lines for CoreDNS's acl plugin, in which the first match counts.
// link is agentapi.Host.Link. No node asks another, so the rules do not change when nodes come and go.
func accessRules(c *slipway.Cluster, own netip.Addr, link netip.Prefix) []string {
	clients := []netip.Prefix{single(own)}
	if link.IsValid() && link.Addr() != own {
		clients = append(clients, single(link.Addr()))
	}
	pods := podRanges(c)
	rules := []string{rule("allow", slices.Concat(clients, pods, c.DNSClientSubnets())...)}

	// The cache has an address of one family, so a range of the other says nothing about who will ask.
	otherFamily := func(p netip.Prefix) bool { return p.Addr().Is4() != own.Is4() }
	if len(slices.DeleteFunc(pods, otherFamily)) == 0 {
		// Refusing the pods would break the cluster, so only the machines that are known to be none are refused.
		if link.IsValid() {
			rules = append(rules, rule("block", link.Masked()))
		}
		rules = append(rules, rule("allow", slices.DeleteFunc(slices.Clone(privateRanges), otherFamily)...))
	}
	return append(rules, "block")
}

// podRanges is empty if the file does not say where a network plugin of the user's puts pods.
func podRanges(c *slipway.Cluster) []netip.Prefix {
	ranges := slipway.ParseSubnets(slipway.CanonicalSubnets(parts.Peek(c.Options.Proxy.Config, struct {
		ClusterCIDR string `json:"clusterCIDR"`
	}{}).ClusterCIDR))
	if c.PodNetwork != nil {
		ranges = append(ranges, c.PodNetwork.Subnets()...)
	}
	return ranges
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func rule(action string, sources ...netip.Prefix) string {
	words := []string{action, "net"}
	for _, source := range sources {
		words = append(words, source.String())
	}
	return strings.Join(words, " ")
}
