package preflight

import (
	"net/netip"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/parts"
)

const (
	pluginDir     = "/opt/cni/bin"
	kubeletDir    = "/var/lib/kubelet"
	unitDir       = "/etc/systemd/system"
	containerdDir = "/var/lib/containerd"
)

// Surveys says what to ask each of some of the cluster's nodes, by address. Each tries the control planes,
// and is tried by one of them, so the number of connections grows with that of the nodes, not with its square.
func Surveys(c *slipway.Cluster, nodes []slipway.Node) map[string]agentapi.Survey {
	surveys := make(map[string]agentapi.Survey, len(nodes))
	planes := c.ControlPlanes()
	var askedPlanes []string
	for _, n := range nodes {
		survey := agentapi.Survey{
			CRISocket: c.Options.Kubelet.CRISocket(), Modules: []string{"overlay", "br_netfilter"}, Programs: []string{"mount", "umount"},
			Folders: []string{service.ProgramRoot, pluginDir, service.StateRoot, kubeletDir, containerdDir, unitDir},
		}
		if !c.Options.Proxy.Disable {
			survey.Modules = append(survey.Modules, "nf_conntrack")
			survey.Programs = append(survey.Programs, proxyPrograms(c)...)
		}
		for _, p := range portsOf(c, n) {
			survey.Ports = append(survey.Ports, p.number)
		}
		wanted := []uint16{parts.APIPort}
		if n.ControlPlane {
			wanted = append(wanted, parts.EtcdPort, etcdPeerPort, parts.EtcdHTTPPort, kubeletPort)
			askedPlanes = append(askedPlanes, n.Address)
		}
		for _, plane := range planes {
			for _, number := range wanted {
				if plane.Address != n.Address {
					survey.Peers = append(survey.Peers, netip.AddrPortFrom(parts.Address(plane), number))
				}
			}
		}
		surveys[n.Address] = survey
	}
	for i, n := range nodes {
		if !n.ControlPlane && len(askedPlanes) > 0 {
			plane := askedPlanes[i%len(askedPlanes)]
			survey := surveys[plane]
			survey.Peers = append(survey.Peers, netip.AddrPortFrom(parts.Address(n), kubeletPort))
			surveys[plane] = survey
		}
	}
	return surveys
}

// proxyChoices are the keys of the user's kube-proxy configuration that matter here.
type proxyChoices struct {
	Mode               string `json:"mode"`
	HealthzBindAddress string `json:"healthzBindAddress"`
	MetricsBindAddress string `json:"metricsBindAddress"`
}

// kubeletChoices are the same for the kubelet.
type kubeletChoices struct {
	FailCgroupV1 *bool  `json:"failCgroupV1"`
	FailSwapOn   bool   `json:"failSwapOn"`
	HealthzPort  uint16 `json:"healthzPort"`
}

func kubeletOf(c *slipway.Cluster, n slipway.Node) kubeletChoices {
	return parts.Peek(c.OptionsOf(n).Kubelet.Config, kubeletChoices{HealthzPort: 10248})
}

func proxyPrograms(c *slipway.Cluster) []string {
	switch parts.Peek(c.Options.Proxy.Config, proxyChoices{}).Mode {
	case "nftables":
		return []string{"nft"}
	case "ipvs":
		return []string{"iptables", "ipset"}
	}
	return []string{"iptables"}
}
