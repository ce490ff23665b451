package pki

import (
	"bytes"
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func rotateTokenKey(t *testing.T, a Leading) {
	ctx, before := t.Context(), trustOf(a)
	signing := func() []byte {
		key := must(a.Secret(ctx, service.ServiceAccountKey))
		if service.Digest(key) != trustOf(a).SecretDigests[service.ServiceAccountKey] {
			t.Fatal("the key is not the one that the Trust names")
		}
		return key
	}
	old, advance := signing(), startRotation(t, a, state.KindServiceAccountKey)
	both := advance()
	next := both.Rotations[state.KindServiceAccountKey].TokenCertificate
	if strings.TrimSpace(strings.TrimSuffix(both.ServiceAccountCertificate, next)) != strings.TrimSpace(before.ServiceAccountCertificate) || !bytes.Equal(signing(), old) {
		t.Fatal("at first both keys must be trusted, and the old one sign")
	}
	switched := advance()
	must(tls.X509KeyPair([]byte(next), signing()))
	if switched.ServiceAccountCertificate != both.ServiceAccountCertificate || switched.TokenSigner() != before.TokenSigner() {
		t.Fatal("until all API servers have switched, the old key must stay trusted and no token be fetched anew")
	}
	testkit.Must(t, a.NoteRotation(ctx, state.KindServiceAccountKey, state.StageSwitching, state.RotationProgress{SwitchedAt: time.Now()}))
	signer := trustOf(a).TokenSigner()
	if waiting := advance(); waiting.ServiceAccountCertificate != both.ServiceAccountCertificate {
		t.Fatal("the old key went before the rotation was finished")
	}
	advance()
	after := advance()
	if after.ServiceAccountCertificate != next || after.TokenSigner() != signer || signer == before.TokenSigner() {
		t.Errorf("the Trust ends as %+v", after)
	}
	if _, err := a.Secret(ctx, service.NextServiceAccountKey); err == nil {
		t.Error("the key is stored twice")
	}
	certificate, inClear, err := a.store.ServiceAccount(ctx)
	testkit.Must(t, err)
	if string(certificate) != next || a.InVault(ctx) != bytes.Equal(inClear, signing()) {
		t.Error("CKE's keys must have the certificate, and with Vault alone its key")
	}
}

func TestTheTokenKeyIsTrustedBeforeItSigns(t *testing.T) {
	a := created(t)
	rotateTokenKey(t, a)
	rotateTokenKey(t, a)
}
