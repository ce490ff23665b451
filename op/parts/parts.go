// Package parts holds the pure pieces that several components' Specs are made of: paths, ports,
// certificate requests and configuration files. The paths are CKE's where CKE has one.
package parts

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Paths on a node.
const (
	// PKI holds Kubernetes' certificates and keys.
	PKI = "/etc/kubernetes/pki"
	// KubernetesCA verifies API servers, kubelets and users.
	KubernetesCA = PKI + "/ca.crt"
	// EtcdCA verifies etcd, for its clients.
	EtcdCA = PKI + "/etcd-ca.crt"
	// ConfigDir holds the configuration of the services that CKE does not have.
	ConfigDir = "/etc/slipway"
)

// Ports that more than one component knows.
const (
	APIPort        = 6443
	EtcdPort       = 2379
	EtcdHTTPPort   = 2382
	RiversPort     = 16443
	EtcdRiversPort = 12379
)

// Loopback is 127.0.0.1.
var Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Address is a node's address, which validation has checked.
func Address(n slipway.Node) netip.Addr {
	address, _ := netip.ParseAddr(n.Address)
	return address
}

// HTTPS is the URL of a port at an address of either family.
func HTTPS(address string, port int) string {
	return "https://" + net.JoinHostPort(address, strconv.Itoa(port))
}

// ServiceAddress is the address at an offset into the Service range of the primary family.
func ServiceAddress(serviceSubnet string, offset int) netip.Addr {
	primary, _, _ := strings.Cut(serviceSubnet, ",")
	subnet, _ := netip.ParsePrefix(primary)
	address := subnet.Masked().Addr()
	for range offset {
		address = address.Next()
	}
	return address
}

// Domain is the cluster's DNS domain in a generation.
func Domain(s state.Settings) string {
	return (&slipway.Cluster{Options: s.Options}).ClusterDomain()
}

// CAFile is a certificate authority's certificate.
func CAFile(path string, trust state.Trust, ca service.CA) service.File {
	return service.File{Path: path, Mode: 0o644, Content: trust.CAs[ca].PEM, Current: true}
}

// SecretFile holds one of the cluster's shared secrets.
func SecretFile(path string, trust state.Trust, secret service.Secret) service.File {
	return service.File{Path: path, Mode: 0o600, Secret: secret, SecretDigest: trust.SecretDigests[secret]}
}

// ClientCertificate asks for a certificate that can only log in. It reloads as Kubernetes' clients do.
func ClientCertificate(path string, ca service.CA, user string, groups ...string) service.Certificate {
	return service.Certificate{Path: path, CA: ca, Reload: service.ReloadsSlowly, Identity: service.Identity{CommonName: user, Organization: groups, Client: true}}
}

// WithHost adds a name or an address to an identity.
func WithHost(who service.Identity, host string) service.Identity {
	if address, err := netip.ParseAddr(host); err == nil {
		who.Addresses = append(who.Addresses, address)
	} else if host != "" {
		who.DNSNames = append(who.DNSNames, host)
	}
	return who
}

// Helper describes a service that is a subcommand of cke-node with a JSON configuration. Its copy of
// cke-node is replaced, and the service restarted, only when version changes.
func Helper[C any](name service.Name, subcommand, version string, config C, live bool) service.Spec {
	configPath, socket := fmt.Sprintf("%s/%s.json", ConfigDir, name), fmt.Sprintf("%s/%s.sock", service.RunRoot, name)
	return service.Spec{
		Programs:  []service.Program{{Name: "cke-node", Version: version, Self: true}},
		Args:      []string{subcommand, "--config=" + configPath, "--health-socket=" + socket},
		Files:     []service.File{{Path: configPath, Mode: 0o644, Content: string(encode(config)) + "\n", Live: live}},
		Readiness: service.Probe{Socket: socket, URL: "http://localhost/readyz"},
		Liveness:  service.Probe{Socket: socket, URL: "http://localhost/livez"},
	}
}

// encode is for our own types, none of which can fail to encode.
func encode[T any](value T) []byte {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		panic(fmt.Sprintf("parts: %T cannot be encoded: %v", value, err))
	}
	return encoded
}
