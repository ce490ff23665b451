package store

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/state"
)

// Credential returns one of the operator's logins, sealed, or ErrNotFound.
func (s *Store) Credential(ctx context.Context, name string) (state.Credential, error) {
	return getJSON[state.Credential](ctx, s, state.CredentialFolder+name)
}

// PutCredential stores or replaces a login.
func (s *Store) PutCredential(ctx context.Context, name string, c state.Credential) error {
	_, err := s.txn(ctx, nil, changeOp(state.PutCredential(name, c)))
	return err
}

// DeleteCredential forgets a login, if it is there.
func (s *Store) DeleteCredential(ctx context.Context, name string) error {
	_, err := s.txn(ctx, nil, clientv3.OpDelete(state.CredentialFolder+name))
	return err
}

// Credentials returns all logins by name, sealed.
func (s *Store) Credentials(ctx context.Context) (map[string]state.Credential, error) {
	found, err := s.get(ctx, state.CredentialFolder, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	var st state.State
	for _, kv := range found.Kvs {
		if err := st.Apply(putChange(kv)); err != nil {
			return nil, err
		}
	}
	return st.Credentials, nil
}
