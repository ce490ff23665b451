package op_test

import (
	"context"
	"errors"
	"maps"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

var errSealed = errors.New("the Vault is sealed")

// setSecrets changes the digests of some of the cluster's secrets.
func (w *world) setSecrets(ctx context.Context, digests map[service.Secret]string) error {
	trust := w.state.Trust
	trust.SecretDigests = maps.Clone(trust.SecretDigests)
	maps.Copy(trust.SecretDigests, digests)
	return w.Record(ctx, state.PutTrust(trust))
}

// AdvanceEncryption takes two steps to bring a key in, and one to drop the others.
func (w *world) AdvanceEncryption(ctx context.Context, digest string) error {
	next := "both keys"
	if wanted := w.state.Trust.SecretDigests[service.WantedEncryptionConfig]; digest == next || wanted == onlyNewKey {
		next = wanted
	}
	return w.setSecrets(ctx, map[service.Secret]string{service.PreviousEncryptionConfig: digest, service.EncryptionConfig: next})
}
