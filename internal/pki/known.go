package pki

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/vault"
)

// KnownSecrets returns every key and password that the authority can read, for a caller that must keep them out of some text.
// With an error, it still returns those that it could read.
func (a *Authority) KnownSecrets(ctx context.Context) (secrets []string, err error) {
	secrets = []string{string(a.key)}
	var failures []error
	for _, read := range []func(context.Context) ([]string, error){a.knownKeys, a.knownLogins, a.knownSSHKeys, a.knownOfVault} {
		found, err := read(ctx)
		secrets, failures = append(secrets, found...), append(failures, err)
	}
	return secrets, errors.Join(failures...)
}

func (a *Authority) knownKeys(ctx context.Context) (secrets []string, err error) {
	sealed, inClear, err := a.store.Secrets(ctx)
	for _, key := range inClear {
		secrets = append(secrets, string(key))
	}
	for _, name := range slices.Sorted(maps.Keys(sealed)) {
		content, failure := a.reveal(ctx, name, sealed[name])
		if failure != nil {
			err = fmt.Errorf("the key %s: %w", name, failure)
		}
		for _, key := range service.EncryptionKeys(string(content)) {
			secrets = append(secrets, strings.Trim(key.Secret, `"`))
		}
		for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
			if block.Type != "CERTIFICATE" {
				secrets = append(secrets, string(pem.EncodeToMemory(block)))
			}
		}
	}
	return secrets, err
}

func (a *Authority) knownLogins(ctx context.Context) (secrets []string, err error) {
	stored, err := a.store.Credentials(ctx)
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		var login service.Login
		_, content, failure := a.credential(ctx, name)
		if failure == nil {
			failure = json.Unmarshal(content, &login)
		}
		if failure != nil {
			err = fmt.Errorf("the credential %s: %w", name, failure)
			continue
		}
		secrets = append(secrets, login.Password, login.Username+":"+login.Password, login.Userinfo().String())
	}
	return secrets, err
}

func (a *Authority) knownSSHKeys(ctx context.Context) ([]string, error) {
	own, ownErr := a.SSHKeys(ctx)
	if errors.Is(ownErr, store.ErrNotFound) {
		ownErr = nil
	}
	given, err := a.sealedNodeKeys(ctx)
	return slices.AppendSeq([]string{string(own.Current), string(own.Next), string(own.Old)}, maps.Values(given)), errors.Join(ownErr, err)
}

func (a *Authority) knownOfVault(ctx context.Context) ([]string, error) {
	b, err := a.backend(ctx)
	if err != nil || b.vault == nil {
		return nil, err
	}
	login, _ := vault.ParseConfig(b.Vault) // The backend was made from it.
	given, err := a.nodeKeys.get(ctx, b.vault)
	secrets := slices.AppendSeq([]string{login.RoleID, login.SecretID}, maps.Values(given))
	// Until a cluster of CKE's is taken over, its encryption keys are nowhere else.
	keys, keysErr := readVaultKeyring(ctx, b.vault)
	for _, key := range keys {
		secrets = append(secrets, key.Secret)
	}
	return secrets, errors.Join(err, keysErr)
}
