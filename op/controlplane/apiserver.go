// Package controlplane describes the API server, the controller manager and the scheduler.
// It never lets the last healthy API server be stopped while the cluster is meant to have another.
package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rivers"
	"github.com/slipway-k8s/slipway/op/rollout"
)

const (
	apiDir = "/etc/kubernetes/apiserver"
	// EncryptionFile holds the keys for Secrets.
	EncryptionFile = apiDir + "/encryption.yml"
	// ServiceAccountCert verifies service accounts' tokens.
	ServiceAccountCert = parts.PKI + "/service-account.crt"
	// ServiceAccountKey signs them.
	ServiceAccountKey = parts.PKI + "/service-account.key"
	// kubeletClient is who the API server is to kubelets.
	kubeletClient = "kubernetes"
	oldestTLS     = "--tls-min-version=VersionTLS12"
)

// APIServer is kube-apiserver.
func APIServer(v *plan.View) rollout.Component {
	return rollout.Component{
		Name: service.APIServer, Phase: slipway.PhaseK8sStart, Klog: true, Guard: Guard(v),
		Params: apiServerParams,
		Render: func(n *plan.Node, s state.Settings) service.Spec { return apiServerSpec(n.Node, s, v.State.Trust) },
		Placement: func(n *plan.Node) rollout.Placement {
			// A former control plane serves until one of the file's does, and all nodes know of it.
			if !n.ControlPlane && n.Has(service.APIServer) && (successor(v, n, v.ControlPlanes) == nil || rivers.APILag(v) != "") {
				return rollout.Lingering
			}
			return rollout.OnControlPlanes(n)
		},
		Needs: func(n *plan.Node) string {
			if !v.Built() || !v.Seen.Etcd.Healthy {
				return "etcd"
			}
			return n.Needs(service.EtcdRivers)
		},
	}
}

// successor finds a healthy API server among the candidates that is not n's, and that will stay.
func successor(v *plan.View, n *plan.Node, candidates []*plan.Node) *plan.Node {
	for _, other := range candidates {
		if other != n && other.Healthy(service.APIServer) && v.Management(other, "") != slipway.Removed {
			return other
		}
	}
	return nil
}

// Guard lets a node's API server go only while another is healthy.
func Guard(v *plan.View) func(*plan.Node) rollout.Guard {
	return func(n *plan.Node) rollout.Guard {
		guard := rollout.Guard{Claims: []plan.Claim{plan.Quorum}}
		other := successor(v, n, v.Hosts)
		switch {
		case other != nil:
			guard.Steps = []plan.Step{checkAPIServer(other, true)}
		case len(v.ControlPlanes) == 1 && n.ControlPlane:
			guard.Outage = "the API is down while the only API server restarts"
		case n.Healthy(service.APIServer):
			guard.WaitsFor = "another healthy kube-apiserver"
		default:
			guard.Steps = []plan.Step{checkAPIServer(n, false)}
		}
		return guard
	}
}

// checkAPIServer makes sure afresh that a node's API server is as healthy as the plan took it to be.
func checkAPIServer(n *plan.Node, healthy bool) plan.Step {
	address, name := n.Address, n.Name()
	return plan.Step{Name: "check-api-servers", Run: func(ctx context.Context, w plan.World) error {
		report, err := w.Nodes.Node(address).Probe(ctx)
		if err != nil || report.Services[service.APIServer].Healthy != healthy {
			return plan.Stalef("the health of kube-apiserver on %s is not what it was", name)
		}
		return nil
	}}
}

// signingKey signs service accounts' tokens.
func signingKey(trust state.Trust) service.File {
	key := parts.SecretFile(ServiceAccountKey, trust, service.ServiceAccountKey)
	key.Current = true
	return key
}

func apiServerSpec(n slipway.Node, s state.Settings, trust state.Trust) service.Spec {
	domain := parts.Domain(s)
	serving := service.Certificate{Path: parts.PKI + "/apiserver", CA: service.CAKubernetes, Identity: parts.WithHost(service.Identity{
		CommonName: "kubernetes", Server: true,
		DNSNames:  []string{"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + domain},
		Addresses: slices.Concat([]netip.Addr{parts.Loopback}, n.Addresses(), []netip.Addr{parts.ServiceAddress(s.ServiceSubnet, 1)}),
	}, s.APIHost)}
	for _, name := range s.APIExtraNames {
		serving.Identity = parts.WithHost(serving.Identity, name)
	}
	toEtcd := parts.ClientCertificate(parts.PKI+"/apiserver-etcd-client", service.CAEtcdClient, "kube-apiserver")
	toKubelet := parts.ClientCertificate(parts.PKI+"/apiserver-kubelet-client", service.CAKubernetes, kubeletClient)
	frontProxy := parts.ClientCertificate(parts.PKI+"/aggregation", service.CAAggregation, "front-proxy-client")
	serving.Reload, toEtcd.Reload, frontProxy.Reload = service.ReloadsAtOnce, service.ReloadsAtOnce, service.ReloadsAtOnce
	aggregationCA := parts.CAFile(parts.PKI+"/aggregation-ca.crt", trust, service.CAAggregation)
	encryption := parts.SecretFile(EncryptionFile, trust, service.EncryptionConfig)
	health := fmt.Sprintf("https://127.0.0.1:%d", parts.APIPort)

	spec := service.Spec{
		Programs: []service.Program{{Name: "kube-apiserver"}},
		Args: []string{
			"--advertise-address=" + n.Address,
			"--allow-privileged=true",
			"--authorization-mode=Node,RBAC",
			"--enable-admission-plugins=NodeRestriction,DenyServiceExternalIPs",
			"--profiling=false",
			oldestTLS,
			"--service-cluster-ip-range=" + s.ServiceSubnet,
			"--client-ca-file=" + parts.KubernetesCA,
			"--tls-cert-file=" + serving.Path + ".crt",
			"--tls-private-key-file=" + serving.Path + ".key",
			fmt.Sprintf("--etcd-servers=https://127.0.0.1:%d", parts.EtcdRiversPort),
			"--etcd-cafile=" + parts.EtcdCA,
			"--etcd-certfile=" + toEtcd.Path + ".crt",
			"--etcd-keyfile=" + toEtcd.Path + ".key",
			"--encryption-provider-config=" + encryption.Path,
			"--kubelet-certificate-authority=" + parts.KubernetesCA,
			"--kubelet-client-certificate=" + toKubelet.Path + ".crt",
			"--kubelet-client-key=" + toKubelet.Path + ".key",
			// Node names need not resolve.
			"--kubelet-preferred-address-types=InternalIP",
			"--service-account-issuer=https://kubernetes.default.svc." + domain,
			"--service-account-key-file=" + ServiceAccountCert,
			"--service-account-signing-key-file=" + ServiceAccountKey,
			"--requestheader-client-ca-file=" + aggregationCA.Path,
			"--requestheader-allowed-names=front-proxy-client",
			"--requestheader-extra-headers-prefix=X-Remote-Extra-",
			"--requestheader-group-headers=X-Remote-Group",
			"--requestheader-username-headers=X-Remote-User",
			"--proxy-client-cert-file=" + frontProxy.Path + ".crt",
			"--proxy-client-key-file=" + frontProxy.Path + ".key",
			// These give rivers time to turn away, and keep open watches from holding a stop for a minute.
			"--shutdown-delay-duration=1s",
			"--shutdown-watch-termination-grace-period=2s",
		},
		Dirs: []service.Dir{{Path: apiDir, Mode: 0o700}},
		Files: []service.File{
			parts.CAFile(parts.KubernetesCA, trust, service.CAKubernetes), parts.CAFile(parts.EtcdCA, trust, service.CAServer),
			aggregationCA, encryption, signingKey(trust),
			{Path: ServiceAccountCert, Mode: 0o644, Content: trust.ServiceAccountCertificate, Current: true},
		},
		Certificates: []service.Certificate{serving, toEtcd, toKubelet, frontProxy},
		After:        []service.Name{service.Etcd, service.EtcdRivers},
		Readiness:    service.Probe{URL: health + "/readyz", CAFile: parts.KubernetesCA},
		// A restart does not bring etcd back.
		Liveness: service.Probe{URL: health + "/livez?exclude=etcd", CAFile: parts.KubernetesCA},
	}
	authenticate(&spec, s.Options.APIServer)
	if params := s.Options.APIServer; params.AuditLogEnabled {
		policy := service.File{Path: apiDir + "/audit-policy.yaml", Mode: 0o600, Content: params.AuditLogPolicy}
		spec.Files = append(spec.Files, policy)
		spec.Args = append(spec.Args, "--audit-policy-file="+policy.Path, "--audit-log-path="+cmp.Or(params.AuditLogPath, "-"))
	}
	return spec
}
