//go:build mtest

package pki

import (
	"slices"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/internal/vault"
	"github.com/slipway-k8s/slipway/internal/vault/vaulttest"
)

func TestRotationInVault(t *testing.T) {
	t.Setenv("VAULT_TOKEN", vaulttest.Token)
	ctx, v, s := t.Context(), onVault{Server: vaulttest.Start(t, nil)}, openStore(t)
	v.initialise(t, s, newKeyPath(t))
	v.Leading = must(Open(ctx, s, newKeyPath(t))).For(must(s.Campaign(ctx, "test", time.Hour)))
	testkit.Must(t, v.Create(ctx))
	b, ca := must(v.backend(ctx)), service.CAKubernetes

	t.Run("CAs", func(t *testing.T) {
		rotateCAs(t, v.Leading)
		rotateCAs(t, v.Leading)
		if byDefault := must(v.trustedIssuer(ctx, b, ca)); byDefault.KeyID != trustOf(v.Leading).CAs[ca].KeyID {
			t.Error("the engine's default issuer is not the new one")
		}
	})
	t.Run("service account keys", func(t *testing.T) {
		rotateTokenKey(t, v.Leading)
		rotateTokenKey(t, v.Leading)
	})
	t.Run("encryption keys", func(t *testing.T) {
		rotateEncryptionKey(t, v.Leading)
		if left := rotateEncryptionKey(t, v.Leading); !slices.Equal(must(readVaultKeyring(ctx, b.vault)), left) {
			t.Error("CKE's secret holds other keys than the API servers")
		}
	})
	t.Run("a leader that was cut off leaves no second root", func(t *testing.T) {
		first := must(b.vault.EnsureIssuer(ctx, ca, "again", "again"))
		if first != must(b.vault.EnsureIssuer(ctx, ca, "again", "again")) {
			t.Error("the two roots differ")
		}
	})
	t.Run("an engine that would sign with a new root at once", func(t *testing.T) {
		must(v.Root.Logical().Write(vault.Mount(ca)+"/config/issuers", body{"default": trustOf(v.Leading).CAs[ca].Issuer, "default_follows_latest_issuer": true}))
		startRotation(t, v.Leading, state.KindCA)
		testkit.WantError(t, v.AdvanceRotation(ctx, state.KindCA, state.StageRequested), "default_follows_latest_issuer")
	})
}
