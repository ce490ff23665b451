package etcd

import (
	"fmt"
	"net/netip"
	"path"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	pkiDir     = "/etc/etcd/pki"
	memberEnv  = "/etc/etcd/member.env"
	metricsURL = "http://127.0.0.1:2381"
)

// PeerURL is where the other members reach the one at an address.
func PeerURL(address string) string { return parts.HTTPS(address, 2380) }

func (s subject) spec(n *plan.Node, _ state.Settings) service.Spec {
	address, trust := parts.Address(n.Node), s.State.Trust
	serving := service.Certificate{Path: pkiDir + "/server", CA: service.CAServer, Reload: service.ReloadsAtOnce, Identity: service.Identity{
		CommonName: n.Name(), Server: true, Addresses: []netip.Addr{parts.Loopback, address},
		DNSNames: []string{"localhost", "cke-etcd", "cke-etcd.kube-system", "cke-etcd.kube-system.svc"},
	}}
	peer := service.Certificate{Path: pkiDir + "/peer", CA: service.CAEtcdPeer, Reload: service.ReloadsAtOnce, Identity: service.Identity{
		CommonName: n.Name(), Server: true, Client: true, Addresses: []netip.Addr{address},
	}}
	clientCA, peerCA := parts.CAFile(pkiDir+"/ca-client.crt", trust, service.CAEtcdClient), parts.CAFile(pkiDir+"/ca-peer.crt", trust, service.CAEtcdPeer)
	dataDir := path.Join(service.VolumeRoot, volume(s.View))
	clientURL := parts.HTTPS(n.Address, parts.EtcdPort)
	return service.Spec{
		Programs: []service.Program{{Name: "etcd"}},
		User:     "cke-etcd",
		// TLS 1.2 and no profiling are etcd's own defaults. As flags they would stop an etcd that has them in extra_env.
		Args: []string{
			"--name=" + n.Address,
			"--data-dir=" + dataDir,
			"--listen-peer-urls=" + PeerURL(n.Address),
			"--initial-advertise-peer-urls=" + PeerURL(n.Address),
			fmt.Sprintf("--listen-client-urls=%s,https://127.0.0.1:%d", clientURL, parts.EtcdPort),
			"--advertise-client-urls=" + clientURL,
			// Where gRPC shares a port with HTTP, a stopping etcd cuts off the requests in flight. Alone, it lets them end.
			"--listen-client-http-urls=" + parts.HTTPS(n.Address, parts.EtcdHTTPPort),
			"--listen-metrics-urls=" + metricsURL,
			"--cert-file=" + serving.Path + ".crt",
			"--key-file=" + serving.Path + ".key",
			"--client-cert-auth=true",
			"--trusted-ca-file=" + clientCA.Path,
			"--peer-cert-file=" + peer.Path + ".crt",
			"--peer-key-file=" + peer.Path + ".key",
			"--peer-client-cert-auth=true",
			"--peer-trusted-ca-file=" + peerCA.Path,
			// The gateway cannot tell clients apart by their certificates.
			"--enable-grpc-gateway=false",
			"--feature-gates=InitialCorruptCheck=true,CompactHashCheck=true",
			"--corrupt-check-time=3h",
		},
		LiveEnvFile:  memberEnv,
		Dirs:         []service.Dir{{Path: dataDir, Mode: 0o700}},
		Files:        []service.File{clientCA, peerCA, {Path: memberEnv, Mode: 0o644, Content: s.firstStart(n), Live: true}},
		Certificates: []service.Certificate{serving, peer},
		Readiness:    service.Probe{URL: metricsURL + "/readyz"},
		Liveness:     service.Probe{URL: metricsURL + "/livez"},
	}
}

// firstStart tells a member what to do if it starts without data. Only a founder or an invited member
// is told anything that works. All others are told to join a cluster of which they know no other member,
// which fails: a member that lost its data must neither found a new etcd nor vote under its old ID.
func (s subject) firstStart(n *plan.Node) string {
	clusterState, addresses := "existing", []string{n.Address}
	switch {
	case s.founds(n) && !s.hasData(n):
		clusterState, addresses = "new", s.State.Bootstrap.Members
	case s.invited(n):
		addresses = nil
		for _, m := range s.Members {
			addresses = append(addresses, m.Address)
		}
	}
	peers := make([]string, len(addresses))
	for i, address := range addresses {
		peers[i] = address + "=" + PeerURL(address)
	}
	return fmt.Sprintf("ETCD_INITIAL_CLUSTER_STATE=%s\nETCD_INITIAL_CLUSTER=%s\nETCD_INITIAL_CLUSTER_TOKEN=%s\n",
		clusterState, strings.Join(peers, ","), Token(s.State.Trust))
}

// Token makes the etcd cluster's ID differ from that of an earlier one on the same addresses.
func Token(trust state.Trust) string { return "cke-" + trust.CAs[service.CAEtcdPeer].KeyID }
