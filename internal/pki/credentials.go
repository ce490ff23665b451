package pki

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

// SetCredential seals and stores a login, and reports whether it differs from the one before.
// Setting the same again restarts nothing, but does move it to a Vault that was set up since.
func (a *Authority) SetCredential(ctx context.Context, name, username, password string) (changed bool, err error) {
	b, err := a.backend(ctx)
	if err != nil {
		return false, err
	}
	next := state.Credential{Username: username, ChangedAt: time.Now().UTC()}
	// One that cannot be read is simply replaced.
	var was service.Login
	stored, content, err := a.credential(ctx, name)
	changed = err != nil || json.Unmarshal(content, &was) != nil || was.Username != username || was.Password != password
	if !changed {
		next.ChangedAt = stored.ChangedAt
	} else if content, err = json.Marshal(service.Login{Username: username, Password: password, Salt: rand.Text()}); err != nil {
		return false, err
	}
	if next.Sealed, err = a.protect(ctx, b, state.CredentialFolder+name, content); err != nil {
		return false, err
	}
	return changed, a.store.PutCredential(ctx, name, next)
}

func (a *Authority) credential(ctx context.Context, name string) (stored state.Credential, content []byte, err error) {
	stored, err = a.store.Credential(ctx, name)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return stored, nil, state.MissingCredential(name)
	case err != nil:
		return stored, nil, err
	case a.cipher == nil && !isDeposit(stored.Sealed):
		return stored, nil, errors.New("the credential " + name + " was sealed by a key file before Vault was set up; store it again with `ckecli credential set`")
	}
	content, err = a.reveal(ctx, state.CredentialFolder+name, stored.Sealed)
	return stored, content, err
}

// keepCredentials reads those that are in Vault ahead, and puts back any that it has lost.
func (a *Authority) keepCredentials(ctx context.Context, b backend, log *slog.Logger) error {
	credentials, err := a.store.Credentials(ctx)
	for name, c := range credentials {
		if isDeposit(c.Sealed) {
			err = errors.Join(err, a.keepDeposit(ctx, b, state.CredentialFolder+name, c.Sealed, log))
		}
	}
	return err
}
