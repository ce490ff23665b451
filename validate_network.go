package slipway

import (
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	widestServiceBits    = 12
	narrowestServiceBits = 28
	widestPodBits        = 8
	narrowestNodeBits    = 28
)

// hostAddress returns the zero address unless text is one that a machine can have.
func (v *validator) hostAddress(at, text string) netip.Addr {
	addr, err := netip.ParseAddr(text)
	switch {
	case text == "":
		v.fail(at, "is required")
	case err != nil:
		v.fail(at, "%q is not an IP address such as 192.0.2.1%s", text, leadingZeroHint(text))
	case addr.Is4In6():
		v.fail(at, "write %q as %s", text, addr.Unmap())
	case addr.Is6():
		v.fail(at, "%q is IPv6, which is not supported yet; use an IPv4 address", text)
	case !addr.IsGlobalUnicast() && !addr.IsLoopback() && !addr.IsLinkLocalUnicast():
		v.fail(at, "%s cannot be the address of one machine", text)
	default:
		return addr
	}
	return netip.Addr{}
}

// subnet returns the zero prefix unless text is an IPv4 network.
func (v *validator) subnet(at, text string) netip.Prefix {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case text == "":
		v.fail(at, "is required")
	case err != nil:
		v.fail(at, "%q is not a subnet such as 10.96.0.0/16%s", text, leadingZeroHint(text))
	case !prefix.Addr().Is4():
		v.fail(at, "%q is IPv6, which is not supported yet; use an IPv4 subnet", text)
	case prefix != prefix.Masked():
		v.fail(at, "%s is not the start of its subnet; write %s", text, prefix.Masked())
	default:
		return prefix
	}
	return netip.Prefix{}
}

func leadingZeroHint(text string) string {
	for part := range strings.SplitSeq(text, ".") {
		if len(part) > 1 && part[0] == '0' && '0' <= part[1] && part[1] <= '9' {
			return "; remove the leading zeros"
		}
	}
	return ""
}

func (v *validator) network(c *Cluster, addresses []netip.Addr) {
	services := v.subnet("service_subnet", c.ServiceSubnet)
	if services.IsValid() && (services.Bits() < widestServiceBits || services.Bits() > narrowestServiceBits) {
		v.fail("service_subnet", "%s must have a prefix length from /%d to /%d", services, widestServiceBits, narrowestServiceBits)
	}
	pods := v.podNetwork(c)
	if pods.Overlaps(services) {
		v.fail("pod_network.subnet", "%s overlaps service_subnet %s", pods, services)
	}
	for i, addr := range addresses {
		if services.Contains(addr) {
			v.fail(item("nodes", i)+".address", "%s is inside service_subnet %s; choose another subnet", addr, services)
		}
		if pods.Contains(addr) {
			v.fail(item("nodes", i)+".address", "%s is inside pod_network.subnet %s; choose another subnet", addr, pods)
		}
	}
	v.dns(c)
	v.apiEndpoint(c.APIEndpoint)
}

func (v *validator) podNetwork(c *Cluster) netip.Prefix {
	if c.PodNetwork == nil {
		return netip.Prefix{}
	}
	if c.Options.Kubelet.CNIConfFile != (CNIConfFile{}) {
		v.fail("pod_network", "cannot be used with options.kubelet.cni_conf_file; remove one of them")
	}
	pods, bits := v.subnet("pod_network.subnet", c.PodNetwork.Subnet), c.PodNetwork.NodeBits()
	switch {
	case bits < widestPodBits || bits > narrowestNodeBits:
		v.fail("pod_network.node_prefix_length", "must be from %d to %d, not %d", widestPodBits, narrowestNodeBits, bits)
	case !pods.IsValid():
	case pods.Bits() < widestPodBits:
		v.fail("pod_network.subnet", "%s must be no larger than /%d", pods, widestPodBits)
	case bits < pods.Bits() || 1<<(bits-pods.Bits()) < len(c.Nodes):
		v.fail("pod_network.subnet", "%s is too small to give a /%d to each of %d nodes; "+
			"use a larger subnet, or raise node_prefix_length", pods, bits, len(c.Nodes))
	}
	return pods
}

func (v *validator) dns(c *Cluster) {
	for i, server := range c.DNSServers {
		if addr, err := netip.ParseAddr(server); err != nil || addr.Zone() != "" {
			v.fail(item("dns_servers", i), "%q is not an IP address without a port%s", server, leadingZeroHint(server))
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
		v.hostAddress(at, strings.Trim(host, "[]"))
	} else {
		v.dnsName(at, host)
	}
}
