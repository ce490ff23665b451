package localproxy

import (
	"encoding/json"
	"maps"
	"net/netip"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/dns"
	"github.com/slipway-k8s/slipway/op/kubelet"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rivers"
	"github.com/slipway-k8s/slipway/op/rollout"
)

// The host is rendered as a node of this name and address, as in CKE.
const (
	localName    = "localhost"
	localAddress = "127.0.0.1"
)

// sight is what a round found out about the host.
type sight struct {
	report *agentapi.Report
	// kube holds only what is known of dns_service.
	kube observed.Kube
	// dnsPortTaken says why the cache could not listen, or is empty.
	dnsPortTaken string
	// authorityOutage says why no certificate can be had, or is empty.
	authorityOutage string
	now             time.Time
}

// decide plans for a cluster whose only node is this host, but whose API servers are the real ones.
// own holds what a leader would have recorded about this host.
func decide(st, own *state.State, seen sight) (*plan.Plan, error) {
	whole, err := plan.NewView(plan.Input{State: st, Now: seen.now})
	if err != nil {
		return nil, err
	}
	cluster, local := *st.Cluster, *st
	cluster.Nodes = []slipway.Node{{Address: localAddress, Hostname: localName}}
	local.Cluster, local.Attempts = &cluster, own.Attempts
	local.Roster = map[string]state.Member{localAddress: {Address: localAddress, Hostname: localName}}
	local.Pins = map[release.Program]string{}
	maps.Copy(local.Pins, own.Pins)
	maps.Copy(local.Pins, st.Pins)
	v, err := plan.NewView(plan.Input{
		State: &local, Now: seen.now, MaxConcurrentUpdates: 1,
		Seen: observed.Cluster{Nodes: map[string]observed.Node{localAddress: {Report: seen.report}}, Kube: seen.kube, AuthorityOutage: seen.authorityOutage},
	})
	if err != nil {
		return nil, err
	}
	v.Hosts = whole.Hosts

	cache := dns.NodeDNS(v)
	cache.Needs = func(*plan.Node) string {
		if seen.dnsPortTaken == "" {
			return ""
		}
		return "port 53 to be free (" + seen.dnsPortTaken + "); `ss -lpn sport = :53` names the program that has it"
	}
	p := &plan.Plan{}
	for _, component := range []rollout.Component{rivers.ForAPI(v), proxy(v), cache} {
		rollout.Decide(v, p, component)
	}
	if st.Paused {
		for i := range p.Operations {
			p.Operations[i].WaitsFor = "`ckecli resume`"
		}
	}
	return p, nil
}

// proxy is kube-proxy without a Node object. It runs here even if the nodes do without one.
func proxy(v *plan.View) rollout.Component {
	c := kubelet.Proxy(v)
	c.Placement = rollout.Everywhere
	c.Needs = func(n *plan.Node) string {
		if n.Healthy(service.Rivers) {
			return ""
		}
		return "rivers to reach an API server, on port 6443 of a control plane"
	}
	onNode := c.Render
	c.Render = func(n *plan.Node, s state.Settings) service.Spec {
		s.Options.Proxy.Config = withoutNodeCIDR(s.Options.Proxy.Config)
		host := *n
		if dns.ClusterAddress(v.Cluster).Is6() {
			host.Address = netip.IPv6Loopback().String() // kube-proxy takes its primary family from this.
		}
		return onNode(&host, s)
	}
	return c
}

// withoutNodeCIDR drops the one mode in which kube-proxy does not start without a Node's pod range.
func withoutNodeCIDR(config slipway.ComponentConfig) slipway.ComponentConfig {
	const key = "detectLocalMode"
	var settings map[string]json.RawMessage
	if json.Unmarshal([]byte(config), &settings) != nil || string(settings[key]) != `"NodeCIDR"` {
		return config
	}
	delete(settings, key)
	encoded, _ := json.Marshal(settings) // It was JSON a moment ago.
	return slipway.ComponentConfig(encoded)
}
