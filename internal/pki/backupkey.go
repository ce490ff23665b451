package pki

import (
	"context"
	"encoding/base64"
	"errors"

	"github.com/slipway-k8s/slipway/internal/storefile"
)

// BackupKey seals backups. It is the key file, but for a store with a Vault, whose controllers need have none.
// That store makes a key and holds it in clear, beside the login to Vault, which is worth more.
func (a *Authority) BackupKey(ctx context.Context) (storefile.Key, error) {
	b, err := a.backend(ctx)
	if err != nil {
		return storefile.Key{}, err
	}
	if b.vault == nil {
		return a.key.forCopies(), nil
	}
	key, err := a.store.EnsureBackupKey(ctx, randomKey())
	if err == nil && len(key) != keySize {
		err = errors.New("the store's key backup-key is damaged; restore it from an export")
	}
	return sealingKey(key).forCopies(), err
}

// KeyFileText is the content of a key file that ReadCopyKey reads as that key.
func KeyFileText(key storefile.Key) string {
	return keyFileTag + base64.StdEncoding.EncodeToString(key.Secret) + "\n"
}
