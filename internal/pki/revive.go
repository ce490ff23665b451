package pki

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/store"
)

// CheckEncryptionKeys fails unless the store has each of the named keys for Secrets, in use or retired.
func (a *Authority) CheckEncryptionKeys(ctx context.Context, names []string) error {
	b, err := a.backend(ctx)
	if err == nil {
		_, err = a.namedKeys(ctx, b, names)
	}
	return err
}

func (a *Authority) namedKeys(ctx context.Context, b backend, names []string) (named keyring, _ error) {
	live, err := a.liveKeys(ctx, b)
	if err != nil {
		return nil, err
	}
	retired, err := a.retiredKeys(ctx, b)
	if err != nil {
		return nil, err
	}
	all := live.plus(retired)
	for _, name := range names {
		i := slices.IndexFunc(all, func(key encryptionKey) bool { return key.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("its Secrets need the encryption key %q, which this store is too old to have; get a later store with `ckecli store recover`, or wipe the control planes and restore a backup with an empty --state-dir, which brings its keys with it", name)
		}
		named = append(named, all[i])
	}
	return named, nil
}

// ReviveEncryptionKeys has the API servers decrypt with the named keys, and go on doing so. The key that encrypts stays the same.
func (a Leading) ReviveEncryptionKeys(ctx context.Context, names []string) error {
	return a.store.WithKeysLock(ctx, func(ctx context.Context) error {
		return untilStored(func() error { return a.reviveKeys(ctx, names) })
	})
}

func (a Leading) reviveKeys(ctx context.Context, names []string) error {
	b, err := a.backend(ctx)
	if err != nil {
		return err
	}
	needed, err := a.namedKeys(ctx, b, names)
	if err != nil {
		return err
	}
	change := store.KeyChange{Trust: b.Trust}
	for _, name := range []service.Secret{service.EncryptionConfig, service.WantedEncryptionConfig} {
		if b.Trust.SecretDigests[name] == "" {
			continue
		}
		have, err := a.keyring(ctx, name)
		if err != nil {
			return err
		}
		if len(have.plus(needed)) == len(have) {
			continue
		}
		if name == service.EncryptionConfig {
			err = a.putSecret(ctx, b, &change, service.PreviousEncryptionConfig, have.config())
		}
		if err := errors.Join(err, a.putSecret(ctx, b, &change, name, have.plus(needed).config())); err != nil {
			return err
		}
	}
	if len(change.Sealed) == 0 {
		return nil
	}
	change.Trust.RetiredKeys = slices.DeleteFunc(slices.Clone(b.Trust.RetiredKeys), func(digest string) bool {
		return slices.ContainsFunc(needed, func(key encryptionKey) bool { return key.digest() == digest })
	})
	return a.leader.ChangeKeys(ctx, b.Custody, change)
}
