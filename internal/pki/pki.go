// Package pki makes and keeps the cluster's CAs and shared secrets, behind one Authority.
//
// By default they are in the store, sealed by a key file, so that reading the store gives no access to the cluster.
// A store has one sealing key for life: an instance without it gets an error, and never makes another.
//
// A store that names a Vault keeps them there, in CKE's layout, and needs no key file. What was once read
// from Vault stays at hand while it is sealed or away, so that only certificates have to wait.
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
	"github.com/slipway-k8s/slipway/internal/vault"
)

// Authority signs certificates and unseals secrets. It is safe for concurrent use.
type Authority struct {
	store *store.Store
	// key and cipher are nil without the key file, which only a store with a Vault can do without.
	key      sealingKey
	cipher   cipher.AEAD
	nodeKeys nodeKeyCache

	mu      sync.Mutex
	signers map[service.CA]*signer
	// vault was made from vaultConfig.
	vault       *vault.Client
	vaultConfig []byte
	// deposits holds what was read from Vault, by digest.
	deposits map[string][]byte
	outage   string
}

// Open returns the store's authority. A store without an identity gets one, which unless it has
// a Vault is tied to the key in keyFile, made if absent. Vault is not contacted.
func Open(ctx context.Context, s *store.Store, keyFile string) (*Authority, error) {
	_, err := s.Identity(ctx)
	if errors.Is(err, store.ErrNotFound) {
		err = createIdentity(ctx, s, keyFile)
	}
	if err != nil {
		return nil, err
	}
	return OpenExisting(ctx, s, keyFile)
}

func createIdentity(ctx context.Context, s *store.Store, keyFile string) error {
	custody, err := s.Custody(ctx)
	if err != nil {
		return err
	}
	var fingerprint string
	if custody.Vault == nil {
		key, err := ensureKey(keyFile)
		if err != nil {
			return err
		}
		fingerprint = key.fingerprint()
	}
	_, err = s.CreateIdentity(ctx, fingerprint)
	return err
}

// OpenExisting is Open, but creates nothing: it returns store.ErrNotFound if the store has neither an identity nor a Vault.
func OpenExisting(ctx context.Context, s *store.Store, keyFile string) (*Authority, error) {
	custody, err := s.Custody(ctx)
	if err != nil {
		return nil, err
	}
	a := &Authority{store: s, signers: map[service.CA]*signer{}, deposits: map[string][]byte{}}
	if a.key, err = openKeyFile(ctx, s, keyFile); err == nil {
		a.cipher, err = a.key.cipher()
	}
	if err != nil && custody.Vault == nil {
		return nil, err
	}
	return a, nil
}

func openKeyFile(ctx context.Context, s *store.Store, keyFile string) (sealingKey, error) {
	identity, err := s.Identity(ctx)
	if err != nil {
		return nil, err
	} else if identity.KeyFingerprint == "" {
		return nil, errNoVault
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
	return key, nil
}

// Secret unseals a shared secret. Before the keys are made, the error wraps store.ErrNotFound.
func (a *Authority) Secret(ctx context.Context, name service.Secret) ([]byte, error) {
	if credential, ok := name.Credential(); ok {
		_, content, err := a.credential(ctx, credential)
		return content, err
	}
	sealed, err := a.readSealed(ctx, secretName(name))
	if errors.Is(err, store.ErrNotFound) && name == service.ServiceAccountKey {
		// With Vault, it is where CKE keeps it.
		if _, key, _ := a.store.ServiceAccount(ctx); key != nil {
			return key, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return a.reveal(ctx, secretName(name), sealed)
}

// Leading is an Authority that can also make the keys.
type Leading struct {
	*Authority
	leader *store.Leadership
}

// For returns the authority as a leader's operations use it.
func (a *Authority) For(leader *store.Leadership) Leading { return Leading{a, leader} }
