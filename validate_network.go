package slipway

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// family is IPv4 or IPv6, with the prefix lengths that its subnets may have.
type family struct {
	name                            string
	widestService, narrowestService int
	widestPods, narrowestNode       int
	nodeBitsKey                     string
}

func familyOf(addr netip.Addr) family {
	if addr.Is6() {
		return family{name: "IPv6", widestService: 108, narrowestService: 124, widestPods: 32, narrowestNode: 124, nodeBitsKey: "node_prefix_length_ipv6"}
	}
	return family{name: "IPv4", widestService: 12, narrowestService: 28, widestPods: 8, narrowestNode: 28, nodeBitsKey: "node_prefix_length"}
}

// families names those of a list of subnets, in order.
func families(subnets []netip.Prefix) string {
	names := make([]string, len(subnets))
	for i, subnet := range subnets {
		names[i] = familyOf(subnet.Addr()).name
	}
	return strings.Join(names, " then ")
}

// hostAddress returns the zero address unless text is one that a machine can have.
func (v *validator) hostAddress(at, text string) netip.Addr {
	addr, err := netip.ParseAddr(text)
	switch {
	case text == "":
		v.fail(at, "is required")
	case err != nil:
		v.fail(at, "%q is not an IP address such as %s%s", text, example(text, "192.0.2.1", "2001:db8::1"), leadingZeroHint(text))
	case addr.Is4In6():
		v.fail(at, "write %q as %s", text, addr.Unmap())
	case addr.Zone() != "" || addr.Is6() && addr.IsLinkLocalUnicast():
		v.fail(at, "%q holds on one link only; use a global or unique local address, without a zone", text)
	case !addr.IsGlobalUnicast() && !addr.IsLoopback() && !addr.IsLinkLocalUnicast():
		v.fail(at, "%s cannot be the address of one machine", text)
	default:
		return addr
	}
	return netip.Addr{}
}

// subnet returns the zero prefix unless text is a network.
func (v *validator) subnet(at, text string) netip.Prefix {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case text == "":
		v.fail(at, "is required")
	case err != nil:
		v.fail(at, "%q is not a subnet such as %s%s", text, example(text, "10.96.0.0/16", "fd00:96::/112"), leadingZeroHint(text))
	case prefix.Addr().Is4In6():
		v.fail(at, "%q is IPv4 written as IPv6; write it as in 10.96.0.0/16", text)
	case prefix.Addr().Is6() && !prefix.Addr().IsGlobalUnicast():
		v.fail(at, "%s cannot be routed between nodes; use a global or unique local subnet", text)
	case prefix != prefix.Masked():
		v.fail(at, "%s is not the start of its subnet; write %s", text, prefix.Masked())
	default:
		return prefix
	}
	return netip.Prefix{}
}

// subnets returns nil unless list is one subnet, or one of each family.
func (v *validator) subnets(at, list string) []netip.Prefix {
	texts := strings.Split(list, ",")
	if len(texts) > 2 || len(texts) == 2 && slices.Contains(texts, "") {
		v.fail(at, "%q must be one subnet, or an IPv4 and an IPv6 subnet with a comma between them", list)
		return nil
	}
	subnets := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		subnets[i] = v.subnet(at, text)
	}
	switch {
	case slices.Contains(subnets, netip.Prefix{}):
		return nil
	case len(subnets) == 2 && subnets[0].Addr().Is6() == subnets[1].Addr().Is6():
		v.fail(at, "%s are both %s; a pair needs one subnet of each family", list, families(subnets[:1]))
		return nil
	}
	return subnets
}

// example picks the one of the family that text seems to mean.
func example(text, ipv4, ipv6 string) string {
	if strings.Count(text, ":") > 1 {
		return ipv6
	}
	return ipv4
}

func leadingZeroHint(text string) string {
	for part := range strings.SplitSeq(text, ".") {
		if len(part) > 1 && part[0] == '0' && '0' <= part[1] && part[1] <= '9' {
			return "; remove the leading zeros"
		}
	}
	return ""
}

func (v *validator) network(c *Cluster, addresses []nodeAddress) {
	services := v.subnets("service_subnet", c.ServiceSubnet)
	for _, subnet := range services {
		if f := familyOf(subnet.Addr()); subnet.Bits() < f.widestService || subnet.Bits() > f.narrowestService {
			v.fail("service_subnet", "%s must have a prefix length from /%d to /%d", subnet, f.widestService, f.narrowestService)
		}
	}
	pods := v.podNetwork(c)
	if pods != nil && services != nil && families(pods) != families(services) {
		v.fail("pod_network.subnet", "is %s, and service_subnet is %s; give both the same families, in the same order", families(pods), families(services))
	}
	for _, subnet := range pods {
		if i := slices.IndexFunc(services, subnet.Overlaps); i >= 0 {
			v.fail("pod_network.subnet", "%s overlaps service_subnet %s", subnet, services[i])
		}
	}
	outside := func(at string, addr netip.Addr) {
		v.outside(at, addr, "service_subnet", services)
		v.outside(at, addr, "pod_network.subnet", pods)
	}
	for i, a := range addresses {
		at := item("nodes", i)
		outside(at+".address", a.primary)
		outside(at+".secondary_address", a.secondary)
		if services != nil {
			v.nodeFamilies(at, c.Nodes[i], a, services)
		}
	}
	v.dns(c)
	v.apiEndpoint(c.APIEndpoint)
}

func (v *validator) outside(at string, addr netip.Addr, field string, subnets []netip.Prefix) {
	for _, subnet := range subnets {
		if subnet.Contains(addr) {
			v.fail(at, "%s is inside %s %s; choose another subnet", addr, field, subnet)
		}
	}
}

// nodeFamilies requires of a node one address for each Service range, in the same order.
func (v *validator) nodeFamilies(at string, n Node, a nodeAddress, services []netip.Prefix) {
	agree := func(at string, addr netip.Addr, subnet netip.Prefix) {
		if has, wanted := familyOf(addr), familyOf(subnet.Addr()); addr.IsValid() && has != wanted {
			v.fail(at, "%s is %s, but must be %s, since service_subnet is %s", addr, has.name, wanted.name, families(services))
		}
	}
	agree(at+".address", a.primary, services[0])
	at += ".secondary_address"
	switch dualStack := len(services) == 2; {
	case dualStack && n.SecondaryAddress == "":
		v.fail(at, "is required, since service_subnet is dual-stack: give the node's %s address", families(services[1:]))
	case dualStack:
		agree(at, a.secondary, services[1])
	case n.SecondaryAddress != "":
		v.fail(at, "is only for a dual-stack cluster: remove it, or give service_subnet a subnet of each family")
	}
}

func (v *validator) podNetwork(c *Cluster) []netip.Prefix {
	p := c.PodNetwork
	if p == nil {
		return nil
	}
	if c.Options.Kubelet.CNIConfFile != (CNIConfFile{}) {
		v.fail("pod_network", "cannot be used with options.kubelet.cni_conf_file; remove one of them")
	}
	subnets := v.subnets("pod_network.subnet", p.Subnet)
	for _, pods := range subnets {
		switch f, bits := familyOf(pods.Addr()), p.NodeBits(pods); {
		case bits < f.widestPods || bits > f.narrowestNode:
			v.fail("pod_network."+f.nodeBitsKey, "must be from %d to %d, not %d", f.widestPods, f.narrowestNode, bits)
		case pods.Bits() < f.widestPods:
			v.fail("pod_network.subnet", "%s must be no larger than /%d", pods, f.widestPods)
		case bits < pods.Bits() || 1<<min(bits-pods.Bits(), 30) < len(c.Nodes):
			v.fail("pod_network.subnet", "%s is too small to give a /%d to each of %d nodes; "+
				"use a larger subnet, or raise %s", pods, bits, len(c.Nodes), f.nodeBitsKey)
		}
	}
	switch only := families(subnets); {
	case only == "IPv6" && p.NodePrefixLength != 0:
		v.fail("pod_network.node_prefix_length", "is for an IPv4 subnet; use node_prefix_length_ipv6")
	case only == "IPv4" && p.NodePrefixLengthIPv6 != 0:
		v.fail("pod_network.node_prefix_length_ipv6", "is for an IPv6 subnet; use node_prefix_length")
	}
	return subnets
}

func (v *validator) dns(c *Cluster) {
	for i, server := range c.DNSServers {
		if addr, err := netip.ParseAddr(server); err != nil || addr.Zone() != "" {
			v.fail(item("dns_servers", i), "%q is not an IP address without a port%s", server, leadingZeroHint(server))
		}
	}
	for i, client := range c.DNSClients {
		switch at := item("dns_clients", i); {
		case client == "::/0": // It is no subnet that could be routed, but says "everyone".
		case strings.Contains(client, "/"):
			v.subnet(at, client)
		default:
			v.hostAddress(at, client)
		}
	}
	if c.DNSService != "" {
		namespace, name, _ := strings.Cut(c.DNSService, "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) > 0 {
			v.fail("dns_service", "%q must name a Service as namespace/name", c.DNSService)
		}
	}
}

func (v *validator) apiEndpoint(endpoint string) {
	const at = "api_endpoint"
	if endpoint == "" {
		return
	}
	if strings.ContainsAny(strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(endpoint), "https://"), "/"), "/@?#") {
		v.fail(at, "must be a host, host:port or https://host:port, with no user or path")
		return
	}
	host, port := splitEndpoint(endpoint)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		v.fail(at, "%q is not a port from 1 to 65535", port)
	}
	if strings.Contains(host, ":") || strings.Trim(host, "0123456789.") == "" {
		v.hostAddress(at, host)
	} else {
		v.dnsName(at, host)
	}
}
