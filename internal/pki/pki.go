// Package pki is the built-in authority. It makes the cluster's CAs and shared secrets and keeps them in the
// store, sealed by a key file, so that reading the store gives no access to the cluster.
// A store has one sealing key for life: an instance without it gets an error, and never makes another.
package pki

import (
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/store"
)

// Authority signs certificates and unseals secrets. It is safe for concurrent use.
type Authority struct {
	store  *store.Store
	cipher cipher.AEAD

	mu      sync.Mutex
	signers map[service.CA]*signer
}

// Open returns the store's authority. A store without an identity gets one, tied to the key in keyFile, which is made if absent.
func Open(ctx context.Context, s *store.Store, keyFile string) (*Authority, error) {
	if _, err := s.Identity(ctx); errors.Is(err, store.ErrNotFound) {
		key, err := ensureKey(keyFile)
		if err != nil {
			return nil, err
		}
		if _, err := s.CreateIdentity(ctx, key.fingerprint()); err != nil {
			return nil, err
		}
	} else if err != nil {
		return nil, err
	}
	return OpenExisting(ctx, s, keyFile)
}

// OpenExisting is Open, but creates nothing: it returns store.ErrNotFound if the store has no identity.
func OpenExisting(ctx context.Context, s *store.Store, keyFile string) (*Authority, error) {
	identity, err := s.Identity(ctx)
	if err != nil {
		return nil, err
	}
	const remedy = "copy the key file from the controller that first used this store, or from a backup, to"
	key, err := readKey(keyFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the key that seals this store is missing; %s %s", remedy, keyFile)
	case err != nil:
		return nil, err
	case key.fingerprint() != identity.KeyFingerprint:
		return nil, fmt.Errorf("%s is not the key that seals this store; move it aside and %s %[1]s", keyFile, remedy)
	}
	aead, err := key.cipher()
	if err != nil {
		return nil, err
	}
	return &Authority{store: s, cipher: aead, signers: map[service.CA]*signer{}}, nil
}

// Secret unseals a shared secret. Before the keys are made, the error wraps store.ErrNotFound.
func (a *Authority) Secret(ctx context.Context, name service.Secret) ([]byte, error) {
	sealed, err := a.readSealed(ctx, secretName(name))
	if err != nil {
		return nil, err
	}
	return a.unseal(secretName(name), sealed)
}

// Leading is an Authority that can also make the keys.
type Leading struct {
	*Authority
	leader *store.Leadership
}

// For returns the authority as a leader's operations use it.
func (a *Authority) For(leader *store.Leadership) Leading { return Leading{a, leader} }
