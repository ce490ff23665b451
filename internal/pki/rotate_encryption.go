package pki

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

func (t *turn) addKeyForSecrets(ctx context.Context) error {
	keys, err := t.withNewEncryptionKey(ctx, t.backend)
	if err != nil {
		return err
	}
	t.rotation.EncryptionKey = keys[0].Name
	return t.putSecret(ctx, t.backend, &t.change, service.WantedEncryptionConfig, keys.config())
}

// retireKeysForSecrets wants only the new key on the API servers. The others stay in the store, for older snapshots.
func (t *turn) retireKeysForSecrets(ctx context.Context) error {
	keys, err := t.storedKeys(ctx, t.backend)
	if err != nil {
		return err
	}
	if t.backend.Trust.EncryptionPending() || keys[0].Name != t.rotation.EncryptionKey {
		return errors.New("the keys for Secrets have changed meanwhile, so none is retired yet")
	}
	earlier, err := t.retiredKeys(ctx, t.backend)
	if err != nil {
		return err
	}
	retired := keys[1:].plus(earlier)
	if len(retired) == 0 {
		return nil
	}
	t.change.Trust.RetiredKeys = nil
	for _, key := range retired {
		t.change.Trust.RetiredKeys = append(t.change.Trust.RetiredKeys, key.digest())
	}
	if err := t.putSecret(ctx, t.backend, &t.change, service.RetiredEncryptionConfig, retired.config()); err != nil {
		return err
	}
	return t.putSecret(ctx, t.backend, &t.change, service.WantedEncryptionConfig, keys[:1].config())
}

// trimVaultKeyring comes last, so that CKE's secret never lacks a key that is in use.
func (t *turn) trimVaultKeyring(ctx context.Context) error {
	if t.backend.vault == nil {
		return nil
	}
	keys, err := t.liveKeys(ctx, t.backend)
	if err != nil {
		return err
	}
	return keys.saveTo(ctx, t.backend.vault)
}

func (a *Authority) retiredKeys(ctx context.Context, b backend) (keyring, error) {
	if b.Trust.SecretDigests[service.RetiredEncryptionConfig] == "" {
		return nil, nil
	}
	return a.keyring(ctx, service.RetiredEncryptionConfig)
}

func (k keyring) unretired(trust state.Trust) keyring {
	return slices.DeleteFunc(slices.Clone(k), func(key encryptionKey) bool { return slices.Contains(trust.RetiredKeys, key.digest()) })
}

func (k encryptionKey) digest() string {
	return service.EncryptionKey{Name: strconv.Quote(k.Name), Secret: strconv.Quote(k.Secret)}.Digest()
}
