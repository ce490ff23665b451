package pki

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"github.com/slipway-k8s/slipway/internal/state"
)

// SealResource seals a resource's text with the key file, which a store without a Vault has.
// It packs the text first, so that the largest Secret still fits one key of the store in base64.
func (a *Authority) SealResource(name string, text []byte) ([]byte, error) {
	if a.cipher == nil {
		return nil, errors.New("this store has no key file to seal it with")
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err := zip.Write(text)
	if err = errors.Join(err, zip.Close()); err != nil {
		return nil, err
	}
	return a.seal(state.ResourceFolder+name, packed.Bytes()), nil
}

// UnsealResource undoes SealResource.
func (a *Authority) UnsealResource(name string, sealed []byte) ([]byte, error) {
	if a.cipher == nil {
		return nil, errors.New("it was sealed by a key file before Vault was set up; store it again with `ckecli resource set`")
	}
	packed, err := a.unseal(state.ResourceFolder+name, sealed)
	if err != nil {
		return nil, errors.New("it cannot be unsealed: it is damaged, or from another store; store it again with `ckecli resource set`")
	}
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(zip)
}
