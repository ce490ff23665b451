package pki

import (
	"crypto/x509"
	"slices"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/internal/vault"
)

// startRotation asks for one, and returns a function that ends its present stage and gives the Trust after that.
func startRotation(t *testing.T, a Leading, kind state.KeyKind) (advance func() state.Trust) {
	ctx, stage := t.Context(), state.StageRequested
	testkit.Must(t, AmendRotations(ctx, a.store, func(trust state.Trust) (state.Trust, error) {
		return trust.WithRotation(kind, state.Rotation{Stage: stage, RequestedAt: time.Now()}), nil
	}))
	return func() state.Trust {
		for range 2 { // A stale plan does nothing.
			testkit.Must(t, a.AdvanceRotation(ctx, kind, stage))
		}
		if stage = stage.Next(); trustOf(a).Rotations[kind].Stage != stage {
			t.Fatalf("the stage is not %q: %+v", stage, trustOf(a).Rotations)
		}
		return trustOf(a)
	}
}

// issueFromAll has each CA sign a certificate, and returns a function that counts those that a Trust accepts.
func issueFromAll(t *testing.T, a Leading) (accepted func(state.Trust) int) {
	chains := map[service.CA][]*x509.Certificate{}
	for _, ca := range vault.CAs {
		pair := must(a.Issue(t.Context(), ca, service.Identity{CommonName: "server", Server: true}, time.Hour))
		chains[ca] = must(parseCertificates(pair.Certificate))
	}
	return func(trust state.Trust) (count int) {
		for ca, chain := range chains {
			options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
			options.Roots.AppendCertsFromPEM([]byte(trust.CAs[ca].PEM))
			for _, c := range chain[1:] {
				options.Intermediates.AddCert(c)
			}
			if _, err := chain[0].Verify(options); err == nil {
				count++
			}
		}
		return count
	}
}

func rotateCAs(t *testing.T, a Leading) {
	before, all := must(a.store.Custody(t.Context())).Trust, len(vault.CAs)
	advance := startRotation(t, a, state.KindCA)
	both := advance()
	old := issueFromAll(t, a)
	advance()
	bridged := issueFromAll(t, a)
	advance()
	advance()
	after := advance()
	fresh := issueFromAll(t, a)
	got := []int{old(before), old(both), old(after), bridged(before), bridged(both), bridged(after), fresh(before), fresh(after)}
	if want := []int{all, all, 0, all, all, all, 0, all}; !slices.Equal(got, want) {
		t.Errorf("accepted %v, not %v", got, want)
	}
	for _, ca := range vault.CAs {
		if string(must(a.store.CACertificate(t.Context(), ca))) != after.CAs[ca].PEM || SigningCertificate(after.CAs[ca]) == nil {
			t.Errorf("the key ca/%s differs from the Trust, or lacks the signer", ca)
		}
	}
}

func TestRotatedCAsOverlap(t *testing.T) {
	a := created(t)
	theirs := must(newCA("theirs", time.Now())).Certificate
	testkit.Must(t, SetCA(t.Context(), a.store, service.CAKubernetes, append([]byte(trustOf(a).CAs[service.CAKubernetes].PEM), theirs...)))
	rotateCAs(t, a)
	rotateCAs(t, a)
	if left := must(parseCertificates([]byte(trustOf(a).CAs[service.CAKubernetes].PEM))); len(left) != 2 || left[0].Subject.CommonName != "theirs" {
		t.Errorf("%d certificates are left, the first of %s", len(left), left[0].Subject)
	}
	if _, err := a.store.Sealed(t.Context(), nextCAName(service.CAServer)); err == nil {
		t.Error("a second copy of the new key is left")
	}
}

// rotateEncryptionKey returns the keys that are left.
func rotateEncryptionKey(t *testing.T, a Leading) keyring {
	ctx := t.Context()
	spread := func() keyring {
		for trustOf(a).EncryptionPending() {
			testkit.Must(t, a.AdvanceEncryption(ctx, trustOf(a).SecretDigests[service.EncryptionConfig]))
		}
		return must(a.keyring(ctx, service.EncryptionConfig))
	}
	old, retiredBefore := spread(), len(trustOf(a).RetiredKeys)
	advance := startRotation(t, a, state.KindEncryptionKey)
	name := advance().Rotations[state.KindEncryptionKey].EncryptionKey
	advance()
	advance()
	testkit.WantError(t, a.AdvanceRotation(ctx, state.KindEncryptionKey, state.StageWaiting), "none is retired yet")
	if both := spread(); both[0].Name != name || !slices.Equal(both[1:], old) {
		t.Fatalf("%d keys became %d, or the new one does not encrypt", len(old), len(both))
	}
	advance()
	left := spread()
	trust := advance()
	retired := must(a.Secret(ctx, service.RetiredEncryptionConfig))
	if kept := must(parseKeyring(retired)); len(left) != 1 || left[0].Name != name || len(kept) != len(old)+retiredBefore || !slices.Equal(kept[:len(old)], old) {
		t.Errorf("%d keys are left and %d retired, of %d", len(left), len(kept), len(old))
	}
	for _, key := range service.EncryptionKeys(string(retired)) {
		if !slices.Contains(trust.RetiredKeys, key.Digest()) {
			t.Errorf("an agent would not let %s go", key.Name)
		}
	}
	return left
}

func TestRetiredEncryptionKeysAreKept(t *testing.T) {
	a := created(t)
	rotateEncryptionKey(t, a)
	rotateEncryptionKey(t, a)
}
