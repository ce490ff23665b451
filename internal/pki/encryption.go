package pki

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

// AddEncryptionKey makes a new key for Secrets and keeps all earlier ones. It only says what is wanted:
// the leader gets there by AdvanceEncryption.
func (a *Authority) AddEncryptionKey(ctx context.Context) error {
	return a.store.WithKeysLock(ctx, func(ctx context.Context) error {
		// The leader may advance meanwhile. A further try costs only a spare key.
		return untilStored(func() error { return a.addEncryptionKey(ctx) })
	})
}

func (a *Authority) addEncryptionKey(ctx context.Context) error {
	b, err := a.backend(ctx)
	if err != nil {
		return err
	}
	if b.vault == nil && !b.Trust.Exists() {
		return errors.New("the cluster has no keys yet; `ckecli apply` or the daemon makes them, an encryption key included")
	} else if _, rotating := b.Trust.Rotations[state.KindEncryptionKey]; rotating {
		return errors.New("the encryption key is being rotated; add another after `ckecli rotate finish`")
	}
	keys, err := a.withNewEncryptionKey(ctx, b)
	if err != nil || !b.Trust.Exists() {
		return err
	}
	change := store.KeyChange{Trust: b.Trust}
	if err := a.putSecret(ctx, b, &change, service.WantedEncryptionConfig, keys.config()); err != nil {
		return err
	}
	return a.store.ChangeKeys(ctx, b.Custody, change)
}

// withNewEncryptionKey returns the keys with a new one first. CKE's secret in Vault gets it at once, so that it never
// lacks a key that is in use. The caller holds the store's keys lock.
func (a *Authority) withNewEncryptionKey(ctx context.Context, b backend) (keyring, error) {
	keys, err := a.liveKeys(ctx, b)
	if err != nil {
		return nil, err
	}
	// Not even a retired key's name is used again, since older snapshots mean that key by it.
	retired, err := a.retiredKeys(ctx, b)
	if err != nil {
		return nil, err
	}
	if keys = keys.plus(retired).withNewKey(time.Now())[:1].plus(keys); b.vault != nil {
		err = keys.saveTo(ctx, b.vault)
	}
	return keys, err
}

// liveKeys are the stored ones, and those of CKE's secret in Vault that are not retired.
func (a *Authority) liveKeys(ctx context.Context, b backend) (keyring, error) {
	keys, err := a.storedKeys(ctx, b)
	if err != nil || b.vault == nil {
		return keys, err
	}
	inVault, err := readVaultKeyring(ctx, b.vault)
	return keys.plus(inVault.unretired(b.Trust)), err
}

// AdvanceEncryption takes the API servers' keys one step towards the wanted ones. The caller has seen every API
// server run with the file of that digest; if that is no longer the current one, nothing happens.
func (a Leading) AdvanceEncryption(ctx context.Context, digest string) error {
	b, err := a.backend(ctx)
	if err != nil || !b.Trust.EncryptionPending() || b.Trust.SecretDigests[service.EncryptionConfig] != digest {
		return err
	}
	current, err := a.Secret(ctx, service.EncryptionConfig)
	if err != nil {
		return err
	}
	have, err := parseKeyring(current)
	if err != nil {
		return err
	}
	wanted, err := a.keyring(ctx, service.WantedEncryptionConfig)
	if err != nil {
		return err
	}
	change := store.KeyChange{Trust: b.Trust}
	if err := a.putSecret(ctx, b, &change, service.PreviousEncryptionConfig, current); err != nil {
		return err
	}
	if err := a.putSecret(ctx, b, &change, service.EncryptionConfig, have.towards(wanted).config()); err != nil {
		return err
	}
	if err := a.leader.ChangeKeys(ctx, b.Custody, change); !errors.Is(err, store.ErrKeysChanged) {
		return err
	}
	return nil // The next plan starts from what is wanted now.
}

// storedKeys are those that are wanted or in use.
func (a *Authority) storedKeys(ctx context.Context, b backend) (keys keyring, _ error) {
	for _, name := range []service.Secret{service.WantedEncryptionConfig, service.EncryptionConfig} {
		if b.Trust.SecretDigests[name] != "" {
			stored, err := a.keyring(ctx, name)
			if err != nil {
				return nil, err
			}
			keys = keys.plus(stored)
		}
	}
	return keys, nil
}

func (a *Authority) keyring(ctx context.Context, name service.Secret) (keyring, error) {
	config, err := a.Secret(ctx, name)
	if err != nil {
		return nil, err
	}
	return parseKeyring(config)
}

// putSecret adds a shared secret and its digest to a change.
func (a *Authority) putSecret(ctx context.Context, b backend, change *store.KeyChange, name service.Secret, content []byte) error {
	stored, err := a.protect(ctx, b, secretName(name), content)
	if err != nil {
		return err
	}
	if change.Sealed == nil {
		change.Sealed = map[string][]byte{}
	}
	change.Sealed[secretName(name)] = stored
	change.Trust.SecretDigests = maps.Clone(change.Trust.SecretDigests)
	change.Trust.SecretDigests[name] = service.Digest(content)
	return nil
}
