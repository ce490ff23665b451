package pki

import "github.com/slipway-k8s/slipway/internal/storefile"

// ReadCopyKey reads a key file, to seal or unseal a whole copy of the store with.
func ReadCopyKey(path string) (storefile.Key, error) {
	key, err := readKey(path)
	if err != nil {
		return storefile.Key{}, err
	}
	return key.forCopies(), nil
}

// CopyKey is the key that seals whole copies of the store. A store with a Vault may have none.
func (a *Authority) CopyKey() (key storefile.Key, exists bool) {
	return a.key.forCopies(), a.key != nil
}

func (k sealingKey) forCopies() storefile.Key {
	return storefile.Key{Secret: k, Fingerprint: k.fingerprint()}
}
