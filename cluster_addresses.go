package slipway

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/defaults"
)

// CanonicalAddress returns the one spelling under which an IP address is stored and compared.
// Any other text comes back as it is.
func CanonicalAddress(text string) string {
	bare := text
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		bare = text[1 : len(text)-1]
	}
	if address, err := netip.ParseAddr(bare); err == nil && address.Is6() {
		return address.String()
	}
	return text
}

// CanonicalSubnets is CanonicalAddress for a comma-separated list of subnets.
func CanonicalSubnets(list string) string {
	texts := strings.Split(list, ",")
	for i, text := range texts {
		if subnet, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			texts[i] = subnet.String()
		}
	}
	return strings.Join(texts, ",")
}

// ParseSubnets returns the subnets of a comma-separated list, in order, without what is no subnet.
func ParseSubnets(list string) []netip.Prefix {
	var subnets []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		if subnet, err := netip.ParsePrefix(text); err == nil {
			subnets = append(subnets, subnet.Masked())
		}
	}
	return subnets
}

// ServiceSubnets returns the Service range of each family of the cluster, the primary one first.
func (c *Cluster) ServiceSubnets() []netip.Prefix { return ParseSubnets(c.ServiceSubnet) }

// DNSClientSubnets returns the valid entries of DNSClients. An address is a subnet of one.
func (c *Cluster) DNSClientSubnets() []netip.Prefix {
	var subnets []netip.Prefix
	for _, text := range c.DNSClients {
		if address, err := netip.ParseAddr(text); err == nil {
			subnets = append(subnets, netip.PrefixFrom(address, address.BitLen()))
		} else {
			subnets = append(subnets, ParseSubnets(text)...)
		}
	}
	return subnets
}

// HasIPv6 reports whether the cluster is IPv6-only or dual-stack.
func (c *Cluster) HasIPv6() bool {
	return slices.ContainsFunc(c.ServiceSubnets(), func(subnet netip.Prefix) bool { return subnet.Addr().Is6() })
}

// Subnets returns the pod range of each family of the cluster, the primary one first.
func (p PodNetwork) Subnets() []netip.Prefix { return ParseSubnets(p.Subnet) }

// NodeBits returns the prefix length of each node's share of one of the Subnets:
// by default 24 for IPv4, and 64 for IPv6.
func (p PodNetwork) NodeBits(subnet netip.Prefix) int {
	if subnet.Addr().Is6() {
		return cmp.Or(p.NodePrefixLengthIPv6, defaults.NodePrefixLengthIPv6)
	}
	return cmp.Or(p.NodePrefixLength, defaults.NodePrefixLength)
}

// Addresses returns the node's address in each family of the cluster, the primary one first.
func (n Node) Addresses() []netip.Addr {
	var addresses []netip.Addr
	for _, text := range []string{n.Address, n.SecondaryAddress} {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// addressAsName makes a DNS name of an address, which can neither hold a colon nor begin or end with a dash.
func addressAsName(address string) string {
	if strings.HasPrefix(address, ":") {
		address = "0" + address
	}
	if strings.HasSuffix(address, ":") {
		address += "0"
	}
	return strings.ReplaceAll(address, ":", "-")
}
