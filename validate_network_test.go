package slipway

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func dualStackCluster() *Cluster {
	c := validCluster()
	c.ServiceSubnet, c.PodNetwork.Subnet = "fd00:96::/112,10.96.0.0/16", "fd00:244::/56,10.244.0.0/16"
	c.Nodes[0].Address, c.Nodes[0].SecondaryAddress = "2001:db8::1", "192.0.2.1"
	c.Nodes[1].Address, c.Nodes[1].SecondaryAddress = "2001:db8::2", "192.0.2.2"
	return c
}

func TestValidateFamilies(t *testing.T) {
	ipv6Only := func(c *Cluster) {
		c.ServiceSubnet, c.PodNetwork.Subnet = "fd00:96::/112", "fd00:244::/56"
		c.Nodes[0].SecondaryAddress, c.Nodes[1].SecondaryAddress = "", ""
	}
	address := func(text string) func(*Cluster) { return func(c *Cluster) { c.Nodes[1].Address = text } }
	secondary := func(text string) func(*Cluster) { return func(c *Cluster) { c.Nodes[1].SecondaryAddress = text } }
	services := func(text string) func(*Cluster) { return func(c *Cluster) { c.ServiceSubnet = text } }
	pods := func(text string) func(*Cluster) { return func(c *Cluster) { c.PodNetwork.Subnet = text } }
	// Each case gives exactly one error, or none where path is empty.
	for _, tc := range []struct {
		path, message string
		change        func(*Cluster)
	}{
		{"", "", func(*Cluster) {}},
		{"", "", ipv6Only},
		{"nodes[1].address", "must be IPv6", address("192.0.2.9")},
		{"nodes[1].address", "as 2001:db8::2", address("2001:DB8:0::2")},
		{"nodes[1].address", "such as 2001:db8::1", address("2001:db8::2/64")},
		{"nodes[1].address", "one link", address("fe80::2")},
		{"nodes[1].address", "zone", address("2001:db8::2%eth0")},
		{"nodes[1].address", "one machine", address("ff02::1")},
		{"nodes[1].address", "already used", address("2001:db8::1")},
		{"nodes[1].address", "inside pod_network.subnet fd00:244::/56", address("fd00:244::2")},
		{"nodes[1].address", "already used by nodes[0].hostname", func(c *Cluster) { c.Nodes[0].Hostname = "2001-db8--2" }},
		{"nodes[1].hostname", "DNS name", func(c *Cluster) { c.Nodes[1].Hostname = "2001:db8::9" }},
		{"nodes[1].secondary_address", "give the node's IPv4 address", secondary("")},
		{"nodes[1].secondary_address", "must be IPv4", secondary("2001:db8::9")},
		{"nodes[1].secondary_address", "already used", secondary("192.0.2.1")},
		{"nodes[1].secondary_address", "inside service_subnet 10.96.0.0/16", secondary("10.96.0.9")},
		{"nodes[1].secondary_address", "only for a dual-stack", func(c *Cluster) { ipv6Only(c); secondary("192.0.2.2")(c) }},
		{"service_subnet", "/108 to /124", services("fd00:96::/64,10.96.0.0/16")},
		{"service_subnet", "both IPv6", services("fd00:96::/112,fd00:97::/112")},
		{"service_subnet", "one subnet, or", services("fd00:96::/112,")},
		{"service_subnet", "one subnet, or", services("fd00:96::/112,10.96.0.0/16,10.97.0.0/16")},
		{"service_subnet", "written as IPv6", services("::ffff:10.96.0.0/112")},
		{"service_subnet", "cannot be routed", services("fe80::/112")},
		{"pod_network.subnet", "same order", pods("10.244.0.0/16,fd00:244::/56")},
		{"pod_network.subnet", "same families", pods("fd00:244::/56")},
		{"pod_network.subnet", "overlaps", pods("fd00:96::/56,10.244.0.0/16")},
		{"pod_network.subnet", "raise node_prefix_length_ipv6", pods("fd00:244::/64,10.244.0.0/16")},
		{"", "", func(c *Cluster) { c.PodNetwork.NodePrefixLengthIPv6 = 124 }},
		{"pod_network.node_prefix_length_ipv6", "32 to 124", func(c *Cluster) { c.PodNetwork.NodePrefixLengthIPv6 = 24 }},
		{"pod_network.node_prefix_length", "use node_prefix_length_ipv6", func(c *Cluster) { ipv6Only(c); c.PodNetwork.NodePrefixLength = 64 }},
	} {
		t.Run(tc.path+" "+tc.message, func(t *testing.T) {
			c := dualStackCluster()
			tc.change(c)
			errs, _ := errors.AsType[FieldErrors](c.Validate())
			if tc.path == "" && len(errs) == 0 {
				return
			}
			if len(errs) != 1 || errs[0].Path != tc.path || !strings.Contains(errs[0].Message, tc.message) {
				t.Errorf("got %v", errs)
			}
		})
	}
}

func TestANodeIsNamedAfterItsAddress(t *testing.T) {
	for address, want := range map[string]string{"192.0.2.1": "192.0.2.1", "2001:db8::1": "2001-db8--1", "2001:db8::": "2001-db8--0", "::1": "0--1"} {
		if got := (Node{Address: address}).Name(); got != want || len(validation.IsDNS1123Subdomain(got)) > 0 {
			t.Errorf("%s is named %q, want %q", address, got, want)
		}
	}
}

func TestFindNodeByEitherAddress(t *testing.T) {
	c := dualStackCluster()
	for _, word := range []string{"2001:DB8:0::2", "[2001:db8::2]", "192.0.2.2", "2001-db8--2"} {
		if n, _ := c.FindNode(word); n.Address != "2001:db8::2" {
			t.Errorf("%s finds %q", word, n.Address)
		}
	}
}

func TestAnIPv6APIEndpoint(t *testing.T) {
	for _, endpoint := range []string{"2001:db8::9", "[2001:db8::9]", "https://[2001:db8::9]:6443/"} {
		c := dualStackCluster()
		c.APIEndpoint = endpoint
		if err, url := c.Validate(), c.APIEndpointURL(); err != nil || url != "https://[2001:db8::9]:6443" {
			t.Errorf("%s gives %s, %v", endpoint, url, err)
		}
	}
}
