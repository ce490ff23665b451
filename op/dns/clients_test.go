package dns

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
)

func TestAccessRules(t *testing.T) {
	const private = "allow net 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10"
	builtIn := &slipway.PodNetwork{Subnet: "10.244.0.0/16"}
	told := func(ranges string) slipway.Options {
		return slipway.Options{Proxy: slipway.ProxyParams{Config: slipway.ComponentConfig(`{"clusterCIDR": "` + ranges + `"}`)}}
	}
	for name, c := range map[string]struct {
		file            slipway.Cluster
		own, link, want string
	}{
		"the built-in network": {slipway.Cluster{PodNetwork: builtIn}, "10.0.0.5", "10.0.0.5/24",
			"allow net 10.0.0.5/32 10.244.0.0/16; block"},
		"a second address on the link": {slipway.Cluster{PodNetwork: builtIn}, "10.0.0.5", "10.0.0.4/24",
			"allow net 10.0.0.5/32 10.0.0.4/32 10.244.0.0/16; block"},
		"further clients": {slipway.Cluster{PodNetwork: builtIn, DNSClients: []string{"10.0.0.9", "10.1.0.0/16"}}, "10.0.0.5", "10.0.0.5/24",
			"allow net 10.0.0.5/32 10.244.0.0/16 10.0.0.9/32 10.1.0.0/16; block"},
		"a plugin with known ranges": {slipway.Cluster{Options: told("fd00:1::/48, 198.18.0.0/16")}, "10.0.0.5", "10.0.0.5/24",
			"allow net 10.0.0.5/32 fd00:1::/48 198.18.0.0/16; block"},
		"a plugin with unknown ranges": {slipway.Cluster{DNSClients: []string{"10.0.0.128/25"}}, "10.0.0.5", "10.0.0.5/24",
			"allow net 10.0.0.5/32 10.0.0.128/25; block net 10.0.0.0/24; " + private + "; block"},
		"an unknown link": {slipway.Cluster{}, "10.0.0.5", "",
			"allow net 10.0.0.5/32; " + private + "; block"},
		"a range of the other family": {slipway.Cluster{Options: told("10.244.0.0/16")}, "fd00::5", "fd00::5/64",
			"allow net fd00::5/128 10.244.0.0/16; block net fd00::/64; allow net fc00::/7; block"},
	} {
		link, _ := netip.ParsePrefix(c.link)
		if got := strings.Join(accessRules(&c.file, netip.MustParseAddr(c.own), link), "; "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}
