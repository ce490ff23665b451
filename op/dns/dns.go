// Package dns describes the DNS cache on each node, and the configuration of cluster DNS behind it.
// Pods ask their own node, which passes cluster names and reverse look-ups on. No query can go round in a circle.
package dns

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

const (
	corefile     = parts.ConfigDir + "/Corefile"
	healthListen = "127.0.0.1:9254"
	// CachePort is where, on loopback, node DNS passes the queries that it accepts.
	CachePort = 9253
)

// ClusterAddress is the cluster IP of cluster DNS. It is fixed, so that node DNS needs no API server to start.
func ClusterAddress(c *slipway.Cluster) netip.Addr { return parts.ServiceAddress(c.ServiceSubnet, 10) }

// upstreams lists the resolvers that the cluster file asks for.
func upstreams(v *plan.View) []string {
	if address := v.Seen.Kube.UpstreamDNS; v.Cluster.DNSService != "" && address != "" {
		return []string{address}
	}
	return v.Cluster.DNSServers
}

// NodeDNS is the cache that listens on each node's address.
func NodeDNS(v *plan.View) rollout.Component {
	health := service.Probe{URL: "http://" + healthListen + "/health"}
	return rollout.Component{
		Name: service.NodeDNS, Phase: slipway.PhaseK8sStart, Placement: rollout.Everywhere,
		Steady: true, Basis: basis(v),
		Params:      func(o slipway.Options) slipway.ServiceParams { return o.NodeDNS },
		LiveUnknown: v.Cluster.DNSService != "" && v.Seen.Kube.Unknown != "",
		Render: func(n *plan.Node, _ state.Settings) service.Spec {
			return service.Spec{
				Programs:  []service.Program{{Name: "coredns"}},
				Args:      []string{"-conf", corefile},
				Files:     []service.File{{Path: corefile, Mode: 0o644, Content: nodeCorefile(v, n), Live: true}},
				Readiness: health, Liveness: health,
			}
		},
	}
}

// basis stands for what nodeCorefile takes from outside the file: the upstreams, and the leaving nodes that it must not ask.
func basis(v *plan.View) string {
	facts := slices.Clone(upstreams(v))
	for _, n := range v.Nodes[len(v.Cluster.Nodes):] {
		facts = append(facts, "not "+n.Address)
	}
	return service.Digest([]byte(strings.Join(facts, ",")))
}

func nodeCorefile(v *plan.View, n *plan.Node) string {
	access := accessRules(v.Cluster, parts.Address(n.Node), n.Report().Host.Link)
	resolvers := upstreams(v)
	if len(resolvers) == 0 {
		resolvers = n.Report().Host.Nameservers
	}
	resolvers = slices.DeleteFunc(slices.Clone(resolvers), func(text string) bool {
		_, err := netip.ParseAddr(text)
		return err != nil || v.Node(slipway.CanonicalAddress(text)) != nil
	})
	// CoreDNS exits on a forward with no servers. Without one, outside names fail and cluster names work.
	forward := ""
	if len(resolvers) > 0 {
		forward = "    forward . " + strings.Join(resolvers, " ") + "\n"
	}
	// Within one server CoreDNS answers from its cache before it asks acl, so the cache is a second server behind the first.
	return fmt.Sprintf(`. {
    bind %[1]s
    errors
    reload 4s
    health %[2]s
    acl {
        %[3]s
    }
    forward . 127.0.0.1:%[4]d {
        max_fails 0
    }
}
(cached) {
    bind 127.0.0.1
    errors
    cache 30 {
        servfail 0
    }
}
%[5]s:%[4]d in-addr.arpa:%[4]d ip6.arpa:%[4]d {
    import cached
    forward . %[6]s {
        force_tcp
    }
}
.:%[4]d {
    import cached
%[7]s}
`, n.Address, healthListen, strings.Join(access, "\n        "), CachePort, v.Cluster.ClusterDomain(), ClusterAddress(v.Cluster), forward)
}

// ClusterCorefile configures cluster DNS. With no resolvers in the file, outside names go to the pod's
// own node, and reverse look-ups stop here, since the node would send them back.
func ClusterCorefile(v *plan.View) string {
	reverse, resolvers := "", "{$NODE_IP}"
	if configured := upstreams(v); len(configured) > 0 {
		reverse, resolvers = "        fallthrough in-addr.arpa ip6.arpa\n", strings.Join(configured, " ")
	}
	return fmt.Sprintf(`.:1053 {
    errors
    health {
        lameduck 5s
    }
    ready
    kubernetes %s in-addr.arpa ip6.arpa {
        pods verified
%s    }
    forward . %s
    prometheus :9153
    cache 30
    reload
    loadbalance
}
`, v.Cluster.ClusterDomain(), reverse, resolvers)
}
