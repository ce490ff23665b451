// Package kubelet describes kubelet and kube-proxy.
package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/node"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
	"github.com/slipway-k8s/slipway/op/runtime"
)

const (
	kubeletKubeconfig  = "/etc/kubernetes/kubelet/kubeconfig"
	kubeletConfig      = "/etc/kubernetes/kubelet/config.yml"
	kubeletCertificate = parts.PKI + "/kubelet"
	// heartbeatTimeout covers several renewals of the Node's Lease, which come every 10 s.
	heartbeatTimeout = time.Minute
)

// podNetworkPlugins are all that the built-in pod network needs. With another network, a node gets the whole standard set, as from CKE.
var podNetworkPlugins = []string{"bridge", "host-local", "loopback", "portmap"}

// Kubelet is the kubelet.
func Kubelet(v *plan.View) rollout.Component {
	namesakes := map[string]string{}
	for _, n := range v.Nodes {
		if n.Leaving && n.Member.DetachedAt.IsZero() {
			namesakes[n.Name()] = fmt.Sprintf("%s, which also has the name %s, to leave", n.Address, n.Name())
		}
	}
	return rollout.Component{
		Name: service.Kubelet, Phase: slipway.PhaseK8sStart, Klog: true, ConfigPath: kubeletConfig, Steady: true,
		Defers:      !v.Cluster.Options.Kubelet.InPlaceUpdate,
		Params:      func(o slipway.Options) slipway.ServiceParams { return o.Kubelet.ServiceParams },
		GroupParams: func(g slipway.NodeGroup) slipway.GroupKubeletParams { return g.Kubelet },
		Render:      func(n *plan.Node, s state.Settings) service.Spec { return kubeletSpec(v, n, s) },
		Placement: func(n *plan.Node) rollout.Placement {
			if n.Leaving && !n.Member.DetachedAt.IsZero() {
				// It would register again, perhaps under a name that now belongs to another machine.
				return rollout.Absent
			}
			return rollout.Everywhere(n)
		},
		Needs: func(n *plan.Node) string {
			local := []service.Name{service.Rivers}
			if runtime.Own(n) {
				local = append(local, service.Containerd, service.Images)
			}
			if v.Cluster.PodNetwork != nil {
				local = append(local, service.PodNetwork)
			}
			return cmp.Or(n.Needs(local...), v.NeedsAPI(), namesakes[n.Name()])
		},
		// A kubelet that starts while containerd restarts would exit, and its settings would get the blame.
		Guard: func(n *plan.Node) rollout.Guard {
			return rollout.Guard{Claims: []plan.Claim{plan.ServiceClaim(service.Containerd, n.Address)}}
		},
		Drain: func(n *plan.Node) rollout.Drain { return drain(v, n) },
		// kubelet's own health check passes even if it cannot reach the API server.
		Verify: func(n *plan.Node) []plan.Step {
			name, wasReady := n.Name(), v.Seen.Kube.Nodes[n.Name()].Ready
			return []plan.Step{{Name: "wait-for-node", Run: func(ctx context.Context, w plan.World) error {
				return w.Kube.AwaitKubelet(ctx, name, wasReady, heartbeatTimeout)
			}}}
		},
	}
}

// drain empties a node for a new minor. The only node's pods have nowhere to go, so there a budget would hold out for ever.
func drain(v *plan.View, n *plan.Node) (d rollout.Drain) {
	policy := node.DrainPolicy(v, n)
	if len(v.Cluster.Nodes) == 1 {
		d.Outage = "the only node's pods stop until its kubelet is back, whatever their disruption budgets say"
		policy.ProtectedNamespaces = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpDoesNotExist}, // Every namespace has it.
		}}
	}
	d.Step = node.Drain(policy, v.Seen.Kube.Nodes[n.Name()].Unschedulable)
	return d
}

type kubeletDefaults struct {
	parts.TypeMeta
	CgroupDriver  string `json:"cgroupDriver"`
	ClusterDomain string `json:"clusterDomain"`
	// FailSwapOn is false, so that swap which comes back at a reboot does not take the node down.
	FailSwapOn            bool   `json:"failSwapOn"`
	ResolvConf            string `json:"resolvConf"`
	RuntimeRequestTimeout string `json:"runtimeRequestTimeout"`
	VolumePluginDir       string `json:"volumePluginDir"`
	// The kubelet turns both handlers on unless told otherwise.
	EnableDebugFlagsHandler bool   `json:"enableDebugFlagsHandler"`
	EnableProfilingHandler  bool   `json:"enableProfilingHandler"`
	ReadOnlyPort            int    `json:"readOnlyPort"`
	TLSMinVersion           string `json:"tlsMinVersion"`
}

type enabled struct {
	Enabled bool `json:"enabled"`
}

type kubeletForced struct {
	Authentication struct {
		Anonymous enabled `json:"anonymous"`
		Webhook   enabled `json:"webhook"`
		X509      struct {
			ClientCAFile string `json:"clientCAFile"`
		} `json:"x509"`
	} `json:"authentication"`
	Authorization struct {
		Mode string `json:"mode"`
	} `json:"authorization"`
	ClusterDNS               []string       `json:"clusterDNS"`
	ContainerRuntimeEndpoint string         `json:"containerRuntimeEndpoint"`
	RegisterWithTaints       []corev1.Taint `json:"registerWithTaints,omitempty"`
	TLSCertFile              string         `json:"tlsCertFile"`
	TLSPrivateKeyFile        string         `json:"tlsPrivateKeyFile"`
}

// kubeletChoices are the user's keys that the rest of the Spec depends on.
type kubeletChoices struct {
	HealthzBindAddress string         `json:"healthzBindAddress"`
	HealthzPort        int            `json:"healthzPort"`
	RegisterWithTaints []corev1.Taint `json:"registerWithTaints"`
}

func kubeletSpec(v *plan.View, n *plan.Node, s state.Settings) service.Spec {
	params, host := s.Options.Kubelet, n.Report().Host
	chosen := parts.Peek(params.Config, kubeletChoices{HealthzPort: 10248})

	forced := kubeletForced{
		ClusterDNS: []string{n.Address}, ContainerRuntimeEndpoint: "unix://" + params.CRISocket(),
		TLSCertFile: kubeletCertificate + ".crt", TLSPrivateKeyFile: kubeletCertificate + ".key",
		RegisterWithTaints: append(slices.DeleteFunc(chosen.RegisterWithTaints, func(t corev1.Taint) bool {
			return slices.ContainsFunc(params.BootTaints, func(boot corev1.Taint) bool { return boot.Key == t.Key })
		}), params.BootTaints...),
	}
	forced.Authentication.Webhook.Enabled = true
	forced.Authentication.X509.ClientCAFile = parts.KubernetesCA
	forced.Authorization.Mode = "Webhook"
	defaults := kubeletDefaults{
		TypeMeta:     parts.TypeMeta{APIVersion: "kubelet.config.k8s.io/v1beta1", Kind: "KubeletConfiguration"},
		CgroupDriver: runtime.CgroupDriver(host, params), ClusterDomain: parts.Domain(s), ResolvConf: host.ResolvConf,
		RuntimeRequestTimeout: "15m", VolumePluginDir: "/opt/volume/bin", TLSMinVersion: "VersionTLS12",
	}

	// Loopback is left out of its names, or a worker's certificate could stand in for an API server's behind rivers.
	who := service.Identity{
		CommonName: "system:node:" + n.Name(), Organization: []string{"system:nodes"},
		Addresses: n.Addresses(), Server: true, Client: true,
	}
	if n.Name() != n.Address {
		who.DNSNames = []string{n.Name()}
	}
	health := service.Probe{URL: localURL(chosen.HealthzBindAddress, strconv.Itoa(chosen.HealthzPort), "/healthz")}
	if chosen.HealthzPort == 0 {
		health = service.Probe{} // The user has turned the endpoint off.
	}
	spec := service.Spec{
		Programs: []service.Program{{Name: "kubelet"}},
		Args: []string{
			"--config=" + kubeletConfig, "--kubeconfig=" + kubeletKubeconfig,
			"--hostname-override=" + n.Name(), "--node-ip=" + strings.TrimSuffix(n.Address+","+n.SecondaryAddress, ","),
		},
		Files: []service.File{
			parts.CAFile(parts.KubernetesCA, v.State.Trust, service.CAKubernetes),
			parts.Kubeconfig(kubeletKubeconfig, v.Cluster.Name, kubeletCertificate),
			parts.ConfigFile(kubeletConfig, defaults, params.Config, forced),
		},
		Certificates: []service.Certificate{{Path: kubeletCertificate, CA: service.CAKubernetes, Identity: who}},
		After:        []service.Name{service.Containerd, service.Rivers},
		Mounts:       []string{"/var/lib/kubelet"},
		Modules:      []string{"br_netfilter"},
		Sysctls:      map[string]string{"net.ipv4.ip_forward": "1", "net.bridge.bridge-nf-call-iptables": "1"},
		Readiness:    health, Liveness: health,
	}
	spec.Files = append(spec.Files, parts.TokenSigner(v.State.Trust)...)
	if v.Cluster.HasIPv6() {
		// IPv6 forwarding is left to the pod network, since it can cost a host the routes that routers advertise.
		spec.Sysctls["net.bridge.bridge-nf-call-ip6tables"] = "1"
	}
	plugins := release.CNIPlugins
	if s.PodSubnet != "" {
		plugins = podNetworkPlugins
	}
	for _, plugin := range plugins {
		spec.Programs = append(spec.Programs, service.Program{Name: plugin, CopyTo: "/opt/cni/bin/" + plugin})
	}
	if conf := params.CNIConfFile; conf.Name != "" {
		spec.Files = append(spec.Files, service.File{Path: "/etc/cni/net.d/" + conf.Name, Mode: 0o600, Content: conf.Content, Private: true})
	}
	return spec
}

// localURL reaches a server on this node that listens on host, which may be empty or a wildcard.
func localURL(host, port, path string) string {
	if address, err := netip.ParseAddr(host); err != nil || address.IsUnspecified() {
		host = parts.Loopback.String()
	}
	return "http://" + net.JoinHostPort(host, port) + path
}
