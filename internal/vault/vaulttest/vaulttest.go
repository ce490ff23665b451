// Package vaulttest runs a real Vault for a test: in memory, with TLS, on loopback, and with AppRole enabled.
package vaulttest

import (
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/hashicorp/vault/api"

	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// Token may do everything.
const Token = "root-of-the-test"

// Server is an unsealed Vault that ends with the test.
type Server struct {
	URL, CAFile string
	// Root uses Token.
	Root *api.Client

	unsealKey string
	process   *exec.Cmd
}

// Start runs a Server on a network, or on this machine's if that is nil.
func Start(t *testing.T, on testkit.Network) *Server {
	program, err := supply.Vault(t.Context())
	if errors.Is(err, supply.ErrNoServer) && os.Getenv("CI") == "" {
		t.Skipf("skipped this test with a real Vault: %v", err)
	}
	testkit.Must(t, err)
	if on == nil {
		on = &testkit.ThisMachine{}
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	address, dir := free.Addr().String(), t.TempDir()
	testkit.Must(t, free.Close())
	log, err := os.Create(filepath.Join(dir, "log"))
	testkit.Must(t, err)

	s := &Server{URL: "https://" + address, CAFile: filepath.Join(dir, "vault-ca.pem")}
	s.process = on.Command(t.Context(), program, "server", "-dev-tls", "-dev-tls-cert-dir", dir, "-dev-no-store-token", "-dev-root-token-id", Token, "-dev-listen-address", address)
	s.process.Stdout, s.process.Stderr = log, log
	testkit.Must(t, errors.Join(s.process.Start(), log.Close()))
	t.Cleanup(s.Stop)
	unsealKey := regexp.MustCompile(`Unseal Key: (\S+)\s`)
	var text []byte
	defer func() {
		if s.unsealKey == "" {
			t.Logf("Vault said:\n%s", text)
		}
	}()
	testkit.Eventually(t, "Vault to start", func() bool {
		text, _ = os.ReadFile(log.Name())
		return unsealKey.Match(text)
	})
	s.unsealKey = string(unsealKey.FindSubmatch(text)[1])

	config := api.DefaultConfig()
	config.Address, config.AgentAddress = s.URL, ""
	testkit.Must(t, config.ConfigureTLS(&api.TLSConfig{CACert: s.CAFile}))
	transport := config.HttpClient.Transport.(*http.Transport)
	transport.DialContext, transport.Proxy = on.DialContext, nil
	s.Root, err = api.NewClient(config)
	testkit.Must(t, err)
	s.Root.SetToken(Token)
	testkit.Must(t, s.Root.Sys().EnableAuthWithOptions("approle", &api.EnableAuthOptions{Type: "approle"}))
	return s
}

// Unseal undoes Root.Sys().Seal.
func (s *Server) Unseal() error {
	_, err := s.Root.Sys().Unseal(s.unsealKey)
	return err
}

// Stop kills the Server, and may be called again.
func (s *Server) Stop() {
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
}
