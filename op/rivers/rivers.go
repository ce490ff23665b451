// Package rivers describes the node-local proxies: rivers on every node, to the API servers, and
// etcd-rivers on control planes, to etcd. A change of the upstream list restarts neither.
package rivers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/slipway-k8s/slipway"
	proxy "github.com/slipway-k8s/slipway/internal/rivers"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

// version must rise when a change to the proxy is worth restarting it on every node.
const version = "rivers-2"

// ForAPI is the proxy to the API servers.
func ForAPI(v *plan.View) rollout.Component {
	return rollout.Component{
		Name: service.Rivers, Phase: slipway.PhaseRivers, Placement: rollout.Everywhere,
		Steady: true, Basis: fmt.Sprint(upstreams(v, parts.APIPort)),
		Params: func(o slipway.Options) slipway.ServiceParams { return o.Rivers },
		Render: func(*plan.Node, state.Settings) service.Spec { return apiSpec(v) },
	}
}

// ForEtcd is the proxy to etcd. Stopping it takes the node's API server down, so it shares that one's guard.
func ForEtcd(v *plan.View, apiGuard func(*plan.Node) rollout.Guard) rollout.Component {
	return rollout.Component{
		Name: service.EtcdRivers, Phase: slipway.PhaseRivers, Guard: apiGuard,
		Params: func(o slipway.Options) slipway.ServiceParams { return o.EtcdRivers },
		Render: func(*plan.Node, state.Settings) service.Spec { return etcdSpec(v) },
		Placement: func(n *plan.Node) rollout.Placement {
			if !n.ControlPlane && n.Has(service.APIServer) {
				return rollout.Lingering
			}
			return rollout.OnControlPlanes(n)
		},
	}
}

func apiSpec(v *plan.View) service.Spec {
	// Every node checks every API server, so a larger fleet checks less often.
	config := proxy.Config{Upstreams: upstreams(v, parts.APIPort), CAFile: parts.KubernetesCA, CheckIntervalSeconds: min(1+len(v.Cluster.Nodes)/100, 20)}
	spec := listening(service.Rivers, parts.RiversPort, config)
	spec.Files = append(spec.Files, liveCA(parts.KubernetesCA, v, service.CAKubernetes))
	return spec
}

func etcdSpec(v *plan.View) service.Spec {
	// etcd has no user of this name, so the certificate is good for health checks alone.
	certificate := parts.ClientCertificate(parts.PKI+"/etcd-rivers", service.CAEtcdClient, "cke:etcd-rivers")
	certificate.Reload = service.ReloadsAtOnce
	spec := listening(service.EtcdRivers, parts.EtcdRiversPort, proxy.Config{
		Upstreams: upstreams(v, parts.EtcdPort), CheckPort: parts.EtcdHTTPPort, CheckIntervalSeconds: 1,
		CAFile: parts.EtcdCA, CertFile: certificate.Path + ".crt", KeyFile: certificate.Path + ".key",
	})
	spec.Files = append(spec.Files, liveCA(parts.EtcdCA, v, service.CAServer))
	spec.Certificates = []service.Certificate{certificate}
	return spec
}

// liveCA needs no restart, which would cut the proxy's connections: it reads the file before each check.
func liveCA(path string, v *plan.View, ca service.CA) service.File {
	file := parts.CAFile(path, v.State.Trust, ca)
	file.Live = true
	return file
}

func listening(name service.Name, port int, config proxy.Config) service.Spec {
	spec := parts.Helper(name, "rivers", version, config, true)
	spec.Args = append(spec.Args, fmt.Sprintf("--listen=127.0.0.1:%d", port))
	return spec
}

// upstreams includes control planes that are coming or going, since rivers uses only those that are ready.
func upstreams(v *plan.View, port uint16) []string {
	list := make([]string, 0, len(v.Hosts))
	for _, n := range v.Hosts {
		if !v.HoldsOldEtcd(n) {
			list = append(list, netip.AddrPortFrom(parts.Address(n.Node), port).String())
		}
	}
	slices.Sort(list)
	return list
}

// APILag names a reachable node whose rivers does not know all API servers yet, or is empty.
func APILag(v *plan.View) string {
	return lag(v, service.Rivers, v.Cluster.Options.Rivers, apiSpec(v))
}

// EtcdLag names a reachable node whose etcd-rivers does not know all members yet, or is empty.
func EtcdLag(v *plan.View) string {
	return lag(v, service.EtcdRivers, v.Cluster.Options.EtcdRivers, etcdSpec(v))
}

func lag(v *plan.View, name service.Name, params slipway.ServiceParams, spec service.Spec) string {
	live := spec.Hashes().Live
	for _, n := range v.Nodes {
		if name == service.EtcdRivers && v.HoldsOldEtcd(n) {
			continue // Neither is its proxy updated, nor its API server started.
		}
		if have, installed := n.Service(name); installed && have.Hashes.Live != live && v.Manages(n, params.ManagementState) && (name == service.Rivers || n.Has(service.APIServer)) {
			return fmt.Sprintf("%s on %s to learn of the other control planes", name, n.Name())
		}
	}
	return ""
}
