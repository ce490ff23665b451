package pki

import (
	"slices"
	"testing"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestARetiredKeyIsRevivedToDecrypt(t *testing.T) {
	a, ctx := created(t), t.Context()
	old := must(a.keyring(ctx, service.EncryptionConfig))
	left := rotateEncryptionKey(t, a)
	names := []string{old[0].Name}
	testkit.Must(t, a.CheckEncryptionKeys(ctx, names))
	testkit.WantError(t, a.ReviveEncryptionKeys(ctx, append(names, "unknown")), `key "unknown"`)

	for range 2 {
		testkit.Must(t, a.ReviveEncryptionKeys(ctx, names))
		now, before := must(a.keyring(ctx, service.EncryptionConfig)), must(a.keyring(ctx, service.PreviousEncryptionConfig))
		if !slices.Equal(now, left.plus(old)) || !slices.Equal(before, left) {
			t.Fatalf("the API servers go from %d keys to %d, or encrypt with another", len(before), len(now))
		}
		if trust := trustOf(a); trust.EncryptionPending() || len(trust.RetiredKeys) > 0 {
			t.Fatal("the key would be taken away again")
		}
	}
}
