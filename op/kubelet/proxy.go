package kubelet

import (
	"cmp"
	"net"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

const (
	proxyKubeconfig  = "/etc/kubernetes/proxy/kubeconfig"
	proxyConfig      = "/etc/kubernetes/proxy/config.yml"
	proxyMetricsPort = "10249"
)

// Proxy is kube-proxy.
func Proxy(v *plan.View) rollout.Component {
	return rollout.Component{
		Name: service.Proxy, Phase: slipway.PhaseK8sStart, Klog: true, ConfigPath: proxyConfig, Steady: true,
		Params: func(o slipway.Options) slipway.ServiceParams { return o.Proxy.ServiceParams },
		Render: func(n *plan.Node, s state.Settings) service.Spec { return proxySpec(v, n.Node, s) },
		Placement: func(n *plan.Node) rollout.Placement {
			if v.Cluster.Options.Proxy.Disable || n.Leaving && !n.Member.DetachedAt.IsZero() {
				return rollout.Absent
			}
			return rollout.Everywhere(n)
		},
		// kube-proxy reads its own Node first, and backs off for long if that is missing.
		Needs: func(n *plan.Node) string {
			if _, registered := v.Seen.Kube.Nodes[n.Name()]; !registered {
				return cmp.Or(v.NeedsKube(), n.Name()+" to register")
			}
			return n.Needs(service.Rivers)
		},
	}
}

type proxyListeners struct {
	HealthzBindAddress string `json:"healthzBindAddress,omitempty"`
	MetricsBindAddress string `json:"metricsBindAddress"`
}

type proxyDefaults struct {
	parts.TypeMeta
	proxyListeners
	BindAddress      string `json:"bindAddress"`
	ClusterCIDR      string `json:"clusterCIDR,omitempty"`
	HostnameOverride string `json:"hostnameOverride"`
	Conntrack        struct {
		TCPEstablishedTimeout string `json:"tcpEstablishedTimeout"`
		TCPCloseWaitTimeout   string `json:"tcpCloseWaitTimeout"`
	} `json:"conntrack"`
}

type proxyForced struct {
	ClientConnection parts.ClientConnection `json:"clientConnection"`
}

func proxySpec(v *plan.View, n slipway.Node, s state.Settings) service.Spec {
	defaults := proxyDefaults{
		TypeMeta: parts.TypeMeta{APIVersion: "kubeproxy.config.k8s.io/v1alpha1", Kind: "KubeProxyConfiguration"},
		// The metrics ask for no login, so they are kept off the node's other networks.
		proxyListeners: proxyListeners{MetricsBindAddress: net.JoinHostPort(n.Address, proxyMetricsPort)},
		BindAddress:    n.Address, ClusterCIDR: s.PodSubnet, HostnameOverride: n.Name(),
	}
	defaults.Conntrack.TCPEstablishedTimeout, defaults.Conntrack.TCPCloseWaitTimeout = "24h", "1h"
	listeners := parts.Peek(s.Options.Proxy.Config, defaults.proxyListeners)
	client := parts.ClientCertificate(parts.PKI+"/kube-proxy", service.CAKubernetes, "system:kube-proxy")
	return service.Spec{
		Programs: []service.Program{{Name: "kube-proxy"}},
		Args:     []string{"--config=" + proxyConfig},
		Files: []service.File{
			parts.CAFile(parts.KubernetesCA, v.State.Trust, service.CAKubernetes),
			parts.Kubeconfig(proxyKubeconfig, v.Cluster.Name, client.Path),
			parts.ConfigFile(proxyConfig, defaults, s.Options.Proxy.Config, proxyForced{parts.ClientConnection{Kubeconfig: proxyKubeconfig}}),
		},
		Certificates: []service.Certificate{client},
		After:        []service.Name{service.Rivers},
		Modules:      []string{"nf_conntrack"},
		// Its /livez fails when the rules cannot be synchronised, which a restart seldom mends.
		Readiness:   listenerProbe(listeners.HealthzBindAddress, "10256", "/livez"),
		Liveness:    listenerProbe(listeners.MetricsBindAddress, proxyMetricsPort, "/healthz"),
		CleanupArgs: []string{"--cleanup"},
	}
}

func listenerProbe(bindAddress, defaultPort, path string) service.Probe {
	host, port, err := net.SplitHostPort(bindAddress)
	if err != nil {
		host, port = bindAddress, defaultPort
	}
	return service.Probe{URL: localURL(host, port, path)}
}
