// Package kubetest gives a test a real API server on loopback, with no nodes and no controllers. It ends with the test.
package kubetest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// Server is the way to a running API server. Its fields fit kube.Options.
type Server struct {
	Dial func(ctx context.Context, address string, port int) (net.Conn, error)
	TLS  func(ctx context.Context) (*tls.Config, error)
}

// Start runs the lab's kube-apiserver over an embedded etcd, with any further flags. It returns once that has started up.
func Start(t testing.TB, flags ...string) Server {
	programs, err := supply.Ensure(t.Context(), supply.Options{})
	testkit.Must(t, err)
	program := programs.Path("kube-apiserver")
	dir := t.TempDir()
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync, config.EnableGRPCGateway = filepath.Join(dir, "etcd"), true, false
	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.ListenPeerUrls = nil
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd, err := embed.StartEtcd(config)
	testkit.Must(t, err)
	t.Cleanup(etcd.Close)

	// One certificate is the CA, the server and the administrator.
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(t, err)
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}},
		NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"localhost"}, IsCA: true, BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	testkit.Must(t, err)
	keyDER, err := x509.MarshalECPrivateKey(private)
	testkit.Must(t, err)
	cert, key := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	testkit.Must(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	testkit.Must(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), 0o600))
	pair, err := tls.LoadX509KeyPair(cert, key)
	testkit.Must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)

	free, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	testkit.Must(t, free.Close())
	_, port, _ := net.SplitHostPort(free.Addr().String())
	server := exec.Command(program, "--etcd-servers=http://"+etcd.Clients[0].Addr().String(),
		"--bind-address=127.0.0.1", "--secure-port="+port, "--advertise-address=192.0.2.1", "--service-cluster-ip-range=10.68.0.0/24",
		"--tls-cert-file="+cert, "--tls-private-key-file="+key, "--client-ca-file="+cert, "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=test", "--service-account-key-file="+cert, "--service-account-signing-key-file="+key)
	server.Args = append(server.Args, flags...)
	testkit.Must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	awaitStartUp(t, free.Addr().String(), &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: "localhost"})
	return Server{
		Dial: func(ctx context.Context, _ string, _ int) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", free.Addr().String())
		},
		TLS: func(context.Context) (*tls.Config, error) {
			return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, nil
		},
	}
}

// awaitStartUp is needed since the server answers earlier: with 503 for a kind that it lacks, and without its namespaces.
func awaitStartUp(t testing.TB, address string, settings *tls.Config) {
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: settings}, Timeout: 10 * time.Second}
	defer client.CloseIdleConnections()
	for path, want := range map[string]int{
		"/readyz": http.StatusOK, "/apis/none.example/v1": http.StatusNotFound,
		"/api/v1/namespaces/default": http.StatusOK, "/api/v1/namespaces/kube-system": http.StatusOK,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+address+path, nil)
		testkit.Must(t, err)
		testkit.Eventually(t, "the API server's "+path, func() bool {
			reply, err := client.Do(request)
			return err == nil && reply.Body.Close() == nil && reply.StatusCode == want
		})
	}
}
