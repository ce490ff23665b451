package agent

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func publicKey(t *testing.T, c *agentclient.Client, path string) any {
	t.Helper()
	requests, err := c.NewKeys(t.Context(), []string{path})
	testkit.Must(t, err)
	request, err := x509.ParseCertificateRequest(requests[path])
	testkit.Must(t, err)
	testkit.Must(t, request.CheckSignature())
	return request.PublicKey
}

func issue(t *testing.T, c *agentclient.Client, path string) map[string][]byte {
	t.Helper()
	return issueAt(t, c, path, time.Now())
}

func issueAt(t *testing.T, c *agentclient.Client, path string, now time.Time) map[string][]byte {
	t.Helper()
	_, authority, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "web"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, NotBefore: now, NotAfter: now.Add(time.Hour),
	}, &x509.Certificate{Subject: pkix.Name{CommonName: "ca"}, SubjectKeyId: []byte{0xca}}, publicKey(t, c, path), authority)
	testkit.Must(t, err)
	return map[string][]byte{path: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}
}

func TestCertificates(t *testing.T) {
	const path = "/etc/web/tls"
	n, c, spec := installed(t)
	got := c.Report().Services["web"].Certificates[0]
	want := service.Identity{CommonName: "web", Addresses: []netip.Addr{netip.MustParseAddr("127.0.0.1")}, Server: true}
	if !reflect.DeepEqual(got.Identity, want) || got.AuthorityKeyID != "ca" || got.Bridged {
		t.Errorf("%+v", got)
	}

	oldKey := n.read(path + ".key")
	if first, second := publicKey(t, c, path), publicKey(t, c, path); !reflect.DeepEqual(first, second) || n.read(path+".key") != oldKey {
		t.Error("NewKeys made a second key, or touched the one in use")
	}
	testkit.Must(t, c.Ensure(t.Context(), agentapi.Ensure{Spec: spec, Issued: issue(t, c, path)}))
	if n.read(path+".key") == oldKey || n.exists(pendingKeyPath(path)) || !c.Report().Services["web"].RestartPending {
		t.Error("a renewal should use up the pending key and call for a restart")
	}
	n.put(path+".crt", n.read(path+".crt")+n.read(path+".crt"))
	if !probed(t, c, "web").Certificates[0].Bridged {
		t.Error("a second certificate in the file went unnoticed")
	}
	n.put(path+".key", oldKey)
	if probed(t, c, "web").Certificates[0].Problem == "" {
		t.Error("a key that does not match went unnoticed")
	}
}

func TestACertificateFromAWrongClockIsRefused(t *testing.T) {
	const path = "/etc/web/tls"
	n, c, spec := installed(t)
	working := n.read(path + ".crt")
	for _, skew := range []time.Duration{-2 * time.Hour, time.Hour} {
		testkit.WantError(t, c.Ensure(t.Context(), agentapi.Ensure{Spec: spec, Issued: issueAt(t, c, path, time.Now().Add(skew))}), "clock")
	}
	if n.read(path+".crt") != working {
		t.Error("the working certificate was replaced")
	}
}
