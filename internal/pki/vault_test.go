//go:build mtest

package pki

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/internal/vault"
	"github.com/slipway-k8s/slipway/internal/vault/vaulttest"
)

type body = map[string]any

// onVault is a store whose keys are in a real Vault.
type onVault struct {
	*vaulttest.Server
	Leading
}

func (v onVault) initialise(t *testing.T, s *store.Store, keyFile string) (made []string) {
	admin := must(vault.NewAdmin(v.URL, string(must(os.ReadFile(v.CAFile)))))
	testkit.Must(t, InitVault(t.Context(), s, keyFile, admin, func(line string) { made = append(made, line) }, func(line string) { made = append(made, "warning: "+line) }))
	return made
}

// stranger is a controller on another machine.
func (v onVault) stranger(t *testing.T) *Authority {
	return must(Open(t.Context(), v.store, newKeyPath(t)))
}

func issueFor(ctx context.Context, a *Authority, groups ...string) (*x509.Certificate, error) {
	pair, err := a.Issue(ctx, service.CAKubernetes, service.Identity{CommonName: "Ann Lee <ann@example.com>", Organization: groups, Client: true}, time.Hour)
	if err != nil {
		return nil, err
	}
	return must(parseCertificates(pair.Certificate))[0], nil
}

func TestVault(t *testing.T) {
	t.Setenv("VAULT_TOKEN", vaulttest.Token)
	v, s, keyFile := onVault{Server: vaulttest.Start(t, nil)}, openStore(t), newKeyPath(t)
	if made := v.initialise(t, s, keyFile); len(made) != 13 {
		t.Fatalf("the first run made %q", made)
	}
	v.Leading = must(Open(t.Context(), s, keyFile)).For(must(s.Campaign(t.Context(), "test", time.Hour)))
	testkit.Must(t, v.Create(t.Context()))
	if made := v.initialise(t, s, keyFile); len(made) != 0 {
		t.Errorf("the second run made %q", made)
	}
	if _, err := os.Stat(keyFile); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("there is a key file: %v", err)
	}

	wantKnown(t, s, string(must(v.Secret(t.Context(), service.ServiceAccountKey))), must(parseKeyring(must(v.Secret(t.Context(), service.EncryptionConfig))))[0].Secret)

	t.Run("a request cannot name itself", v.ignoresRequestedNames)
	t.Run("concurrent requests keep their groups", v.keepsGroupsApart)
	t.Run("login keys", v.sharesLoginKeys)
	t.Run("encryption keys", v.addsEncryptionKeys)
	t.Run("a daemon that ran before vault init", v.movesKeysIn)
	t.Run("a sealed SSH key whose place is taken", v.keepsBothLoginKeys)
	t.Run("a restore from an older backup", v.depositsAgain)
	t.Run("CKE's keys are used as they are", v.adoptsCKE)
	t.Run("tokens", v.staysLoggedIn)
	t.Run("an outage", v.outlastsOutage)
}

// wantKnown checks that a host without a key file knows the login to Vault, and the other secrets.
func wantKnown(t *testing.T, s *store.Store, secrets ...string) {
	t.Helper()
	known := must(must(OpenExisting(t.Context(), s, newKeyPath(t))).KnownSecrets(t.Context()))
	for _, secret := range append(secrets, must(vault.ParseConfig(must(s.Custody(t.Context())).Vault)).SecretID) {
		if !slices.Contains(known, secret) {
			t.Errorf("%.40q is not among the known secrets", secret)
		}
	}
}

func (v onVault) ignoresRequestedNames(t *testing.T) {
	key, _, err := newKey()
	testkit.Must(t, err)
	request := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}, DNSNames: []string{"kubernetes"},
	}, key))
	who := service.Identity{
		CommonName: "system:node:w1", Organization: []string{"system:nodes"}, DNSNames: []string{"localhost", "w1", "192-0-2-1.example"},
		Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}, Server: true, Client: true,
	}
	got := must(parseCertificates(must(v.Sign(t.Context(), service.CAKubernetes, who, request, time.Hour))))[0]
	if got.Subject.String() != "CN=system:node:w1,O=system:nodes" || slices.Contains(got.DNSNames, "kubernetes") || len(got.IPAddresses) != 2 {
		t.Errorf("got %s with %v and %v", got.Subject, got.DNSNames, got.IPAddresses)
	}
	if life := got.NotAfter.Sub(got.NotBefore).Round(time.Minute); life != time.Hour+backdating {
		t.Errorf("it lasts %s", life)
	}
}

func (v onVault) keepsGroupsApart(t *testing.T) {
	var requests sync.WaitGroup
	for i := range 32 {
		groups, a := [][]string{{"system:masters"}, {"dev"}, {"a,b", "dev"}, nil}[i%4], []*Authority{v.Authority, v.stranger(t)}[i/4%2]
		requests.Go(func() {
			if got, err := issueFor(t.Context(), a, groups...); err != nil {
				t.Error(err)
			} else if !slices.Equal(slices.Sorted(slices.Values(got.Subject.Organization)), groups) {
				t.Errorf("asked for %q, got %q", groups, got.Subject.Organization)
			}
		})
	}
	requests.Wait()

	for _, role := range must(v.Root.Logical().List("cke/ca-kubernetes/roles")).Data["keys"].([]any) {
		path := fmt.Sprint("cke/ca-kubernetes/roles/", role)
		if fmt.Sprint(must(v.Root.Logical().Read(path)).Data["organization"]) == "[dev]" {
			must(v.Root.Logical().JSONMergePatch(t.Context(), path, body{"organization": "system:masters"}))
			_, err := issueFor(t.Context(), v.Authority, "dev")
			testkit.WantError(t, err, "not asked for")
			must(v.Root.Logical().Delete(path))
			must(issueFor(t.Context(), v.Authority, "dev"))
			return
		}
	}
	t.Error("there is no role for dev")
}

func (v onVault) sharesLoginKeys(t *testing.T) {
	own := must(v.EnsureSSHKeys(t.Context())).Current.Signer()
	addresses := []string{"", "192.0.2.1", "192.0.2.2", "192.0.2.3"}
	var writers sync.WaitGroup
	keys := map[string][]byte{}
	for _, address := range addresses {
		key, a := newNodeKey(), v.stranger(t)
		keys[address] = key
		writers.Go(func() {
			if err := a.SetNodeKey(t.Context(), address, key); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	inVault := must(v.Root.Logical().Read("cke/secrets/ssh")).Data
	for _, address := range addresses {
		if inVault[address] != string(keys[address]) {
			t.Errorf("the key of %q is lost", address)
		}
	}
	wantLogins(t, v.stranger(t), "192.0.2.2", own, must(parseNodeKey(keys["192.0.2.2"])))
	wantLogins(t, v.stranger(t), "192.0.2.9", own, must(parseNodeKey(keys[""])))
}

func (v onVault) addsEncryptionKeys(t *testing.T) {
	rotateTwice(t, v.Leading)
	inVault := must(readVaultKeyring(t.Context(), must(v.backend(t.Context())).vault))
	if inUse := must(v.stranger(t).keyring(t.Context(), service.EncryptionConfig)); !slices.Equal(inVault, inUse) {
		t.Errorf("cke/secrets/k8s has %d keys, and they are not the %d in use", len(inVault), len(inUse))
	}
}

func (v onVault) movesKeysIn(t *testing.T) {
	s, keyFile, given := openStore(t), newKeyPath(t), newNodeKey()
	early := must(Open(t.Context(), s, keyFile))
	own := must(early.EnsureSSHKeys(t.Context())).Current.Signer()
	testkit.Must(t, early.SetNodeKey(t.Context(), "192.0.2.7", given))
	if made := v.initialise(t, s, keyFile); len(made) != 6 || strings.Count(strings.Join(made, ""), "has a root already") != 6 {
		t.Errorf("a Vault that has its roots got %q", made)
	}
	must(issueFor(t.Context(), early))
	wantLogins(t, must(Open(t.Context(), s, newKeyPath(t))), "192.0.2.7", own, must(parseNodeKey(given)))
}

func (v onVault) keepsBothLoginKeys(t *testing.T) {
	ctx, s, keyFile, sealed, moved := t.Context(), openStore(t), newKeyPath(t), newNodeKey(), newNodeKey()
	a := must(Open(ctx, s, keyFile))
	testkit.Must(t, a.SetNodeKey(ctx, "", sealed))
	testkit.Must(t, a.SetNodeKey(ctx, "192.0.2.8", moved))
	inVault := []byte(must(v.Root.Logical().Read("cke/secrets/ssh")).Data[""].(string))
	for range 2 {
		if said := strings.Join(v.initialise(t, s, keyFile), "\n"); strings.Count(said, "warning: Vault has another SSH key for all nodes") != 1 {
			t.Errorf("it said:\n%s", said)
		}
		wantLogins(t, a, "192.0.2.9", must(parseNodeKey(inVault)), must(parseNodeKey(sealed)))
	}
	wantLogins(t, must(Open(ctx, s, newKeyPath(t))), "192.0.2.8", must(parseNodeKey(moved)))
	testkit.Must(t, a.SetNodeKey(ctx, "", inVault))
	wantLogins(t, a, "192.0.2.9", must(parseNodeKey(inVault)))
}

func readAhead(t *testing.T, a *Authority) error {
	return a.readAhead(t.Context(), must(a.backend(t.Context())), slog.New(slog.DiscardHandler), func(string) {})
}

func (v onVault) depositsAgain(t *testing.T) {
	ctx, running, b := t.Context(), v.stranger(t), must(v.backend(t.Context()))
	testkit.Must(t, readAhead(t, running))
	keys := must(readVaultKeyring(ctx, b.vault))
	testkit.Must(t, keys[1:].saveTo(ctx, b.vault))
	for name, digest := range b.Trust.SecretDigests {
		must(v.Root.Logical().Delete("cke/secrets/" + depositName(secretName(name), digest)))
	}
	must(v.Root.Logical().Delete("cke/secrets/" + depositName(sshKeyName, string(must(v.store.SSHKey(ctx))[1:]))))
	testkit.WantError(t, readAhead(t, v.stranger(t)), "is missing from Vault")

	testkit.Must(t, readAhead(t, running))
	restarted := v.stranger(t)
	must(restarted.SSHKeys(ctx))
	for name := range b.Trust.SecretDigests {
		must(restarted.Secret(ctx, name))
	}
	if !slices.Equal(must(readVaultKeyring(ctx, b.vault)), keys) {
		t.Error("cke/secrets/k8s is not as it was")
	}
}

func (v onVault) adoptsCKE(t *testing.T) {
	ctx, s := t.Context(), openStore(t)
	must(v.Root.Logical().Write("cke/ca-kubernetes/roles/service-account", body{"allow_any_name": true, "client_flag": false, "server_flag": false}))
	pair := must(v.Root.Logical().Write("cke/ca-kubernetes/issue/service-account", body{"common_name": "service-account"})).Data
	cke := store.KeyChange{CAs: map[service.CA][]byte{}, ServiceAccountCertificate: []byte(pair["certificate"].(string)), ServiceAccountKey: []byte(pair["private_key"].(string))}
	for _, ca := range vault.CAs {
		cke.CAs[ca] = must(v.store.CACertificate(ctx, ca))
	}
	const secret = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	must(v.Root.Logical().Write("cke/secrets/k8s", body{"aescbc": `{"keys":[{"name":"2024-01-02T03:04:05Z","secret":"` + secret + `"}]}`}))
	testkit.Must(t, s.ChangeKeys(ctx, store.Custody{}, cke))
	testkit.Must(t, s.PutVault(ctx, must(v.store.Custody(ctx)).Vault))
	must(issueFor(ctx, must(OpenExisting(ctx, s, newKeyPath(t)))))
	wantKnown(t, s, secret, string(cke.ServiceAccountKey))

	a := must(Open(ctx, s, newKeyPath(t))).For(must(s.Campaign(ctx, "test", time.Hour)))
	testkit.Must(t, SetCA(ctx, s, service.CAServer, cke.CAs[service.CAEtcdPeer]))
	testkit.WantError(t, a.Create(ctx), "cke/ca-server in Vault does not sign with the cluster's CA")
	testkit.Must(t, SetCA(ctx, s, service.CAServer, cke.CAs[service.CAServer]))
	for range 2 {
		testkit.Must(t, a.Create(ctx))
		if trustOf(a).CAs[service.CAServer].PEM != string(cke.CAs[service.CAServer]) || string(must(a.Secret(ctx, service.ServiceAccountKey))) != string(cke.ServiceAccountKey) ||
			!strings.Contains(string(must(a.Secret(ctx, service.EncryptionConfig))), secret) {
			t.Error("one of CKE's keys was replaced")
		}
		testkit.Must(t, s.ForgetCluster(ctx))
	}
}

func (v onVault) staysLoggedIn(t *testing.T) {
	ctx, root := t.Context(), v.Root.Logical()
	must(root.Write("sys/leases/revoke-prefix/auth/approle/login", body{"sync": true}))
	must(issueFor(ctx, v.Authority))

	config := must(vault.ParseConfig(must(v.store.Custody(ctx)).Vault))
	wrong := config
	wrong.SecretID = "not-the-secret-id"
	testkit.Must(t, UseVault(ctx, v.store, wrong))
	if outage := v.Check(ctx); !strings.Contains(outage, "ckecli vault config") || strings.Contains(outage, wrong.SecretID) {
		t.Errorf("with a wrong secret ID, the outage is %q", outage)
	}

	// This secret ID logs in once, so only renewal can keep the token beyond its period.
	const period = 10 * time.Second
	must(root.Write("auth/approle/role/brief", body{"policies": "cke", "period": period.String(), "secret_id_num_uses": 1}))
	config.RoleID = must(root.Read("auth/approle/role/brief/role-id")).Data["role_id"].(string)
	config.SecretID = must(root.Write("auth/approle/role/brief/secret-id", body{})).Data["secret_id"].(string)
	testkit.Must(t, UseVault(ctx, v.store, config))
	keep(t, v.Authority)
	began := time.Now()
	testkit.Eventually(t, "the period to pass", func() bool { return time.Since(began) > period+checkInterval })
	must(issueFor(ctx, v.Authority))
	if state := must(root.Read("cke/ca-kubernetes-webhook/tidy-status")).Data["state"]; state == "Inactive" {
		t.Error("nothing was tidied")
	}
}

func keep(t *testing.T, a *Authority) {
	var keeping sync.WaitGroup
	keeping.Go(func() { a.Keep(t.Context(), Upkeep{TidyInterval: time.Second, Log: slog.New(slog.DiscardHandler)}) })
	t.Cleanup(keeping.Wait)
}

func (v onVault) outlastsOutage(t *testing.T) {
	ctx := t.Context()
	testkit.Must(t, UseVault(ctx, v.store, must(must(vault.NewAdmin(v.URL, string(must(os.ReadFile(v.CAFile))))).CreateRole(ctx))))
	a := v.stranger(t)
	testkit.Must(t, readAhead(t, a))
	onlyCertificatesWait := func(why string) {
		t.Helper()
		if outage := a.Check(ctx); !strings.Contains(outage, why) {
			t.Errorf("the outage is %q", outage)
		}
		_, err := issueFor(ctx, a)
		testkit.WantError(t, err, v.URL, why)
		must(a.Secret(ctx, service.EncryptionConfig))
		must(a.Secret(ctx, service.ServiceAccountKey))
		a.nodeKeys.expire()
		if logins := must(a.LoginKeys(ctx, "192.0.2.1")); len(logins) != 2 {
			t.Errorf("there are %d login keys", len(logins))
		}
		_, err = v.stranger(t).LoginKeys(ctx, "192.0.2.1")
		testkit.WantError(t, err, why)
	}
	testkit.Must(t, v.Root.Sys().Seal())
	onlyCertificatesWait("is sealed")
	testkit.Must(t, v.Unseal())
	testkit.Eventually(t, "the end of the outage", func() bool { return a.Check(ctx) == "" })
	must(issueFor(ctx, a))
	v.Stop()
	onlyCertificatesWait("does not answer")
}
