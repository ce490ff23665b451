package op_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op"
)

const ipv6First = `
service_subnet: fd00:96::/112,10.96.0.0/16
pod_network: {subnet: "2001:db8:244::/56,10.244.0.0/16"}
dns_servers: ["2001:DB8:0::1", "2001:db8::53"]
nodes: [{address: "2001:db8::1", secondary_address: 192.0.2.1, user: ops, control_plane: true}]
`

func TestServicesOfADualStackCluster(t *testing.T) {
	units := converged(t, ipv6First).hosts["2001:db8::1"].units
	for name, args := range map[service.Name][]string{
		service.Etcd:      {"--listen-peer-urls=https://[2001:db8::1]:2380", "--advertise-client-urls=https://[2001:db8::1]:2379", "--listen-client-http-urls=https://[2001:db8::1]:2382"},
		service.APIServer: {"--advertise-address=2001:db8::1", "--service-cluster-ip-range=fd00:96::/112,10.96.0.0/16"},
		service.Kubelet:   {"--node-ip=2001:db8::1,192.0.2.1", "--hostname-override=2001-db8--1"},
	} {
		for _, arg := range args {
			if have := units[name].spec.Args; !slices.Contains(have, arg) {
				t.Errorf("%s lacks %s: %q", name, arg, have)
			}
		}
	}
	addresses := func(name service.Name) string { return fmt.Sprint(units[name].spec.Certificates[0].Identity.Addresses) }
	equal(t, "the API server's addresses", addresses(service.APIServer), "[127.0.0.1 2001:db8::1 192.0.2.1 fd00:96::1]")
	equal(t, "the kubelet's addresses", addresses(service.Kubelet), "[2001:db8::1 192.0.2.1]")

	corefile := units[service.NodeDNS].file("/etc/slipway/Corefile")
	for _, line := range []string{"bind 2001:db8::1\n", "allow net 2001:db8::1/128 2001:db8:244::/56 ", "forward . fd00:96::a {", "forward . 2001:db8::53\n"} {
		if !strings.Contains(corefile, line) {
			t.Errorf("node DNS lacks %q:\n%s", line, corefile)
		}
	}
}

func TestFamiliesAndSharesAreFixed(t *testing.T) {
	for edit, refusal := range map[string]string{
		`pod_network: {subnet: "2001:db8:244::/56,10.244.0.0/16", node_prefix_length_ipv6: 80}`:                                   "node_prefix_length_ipv6 cannot change",
		`{service_subnet: "fd00:96::/112", pod_network: null, nodes: [{address: "2001:db8::1", user: ops, control_plane: true}]}`: "service_subnet cannot change",
	} {
		d := converged(t, ipv6First) // Edits add up.
		if err := op.CheckChange(d.state, d.edited(edit), true); !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("%s: got %v, want %q", edit, err, refusal)
		}
	}
}
