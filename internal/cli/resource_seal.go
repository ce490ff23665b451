package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/resource"
)

// sealerFor is nil if there is no Secret to seal, and with Vault, whose store CKE may have to read.
func (s *session) sealerFor(ctx context.Context, documents []manifest.Document) (*pki.Authority, error) {
	if !slices.ContainsFunc(documents, manifest.Document.IsSecret) {
		return nil, nil
	}
	if custody, err := s.store.Custody(ctx); err != nil || custody.Vault != nil {
		return nil, err
	}
	authority, err := pki.Open(ctx, s.store, s.config.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("seal the Secrets: %w\nnothing was changed", err)
	}
	return authority, nil
}

// asWritten needs the key file only for a resource that is sealed.
func (s *session) asWritten(ctx context.Context, r *state.Resource) ([]byte, error) {
	if r.Read().Sealed == nil {
		return r.Text, nil
	}
	var d manifest.Document
	authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
	if err == nil {
		d, err = resource.Unseal(r.Read(), authority)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.Key, err)
	}
	return d.Text, nil
}
