package store

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

const (
	vaultKey       = "vault"
	nodeKeysKey    = "ssh-node-keys"
	sealedCAPrefix = sealedPrefix + caPrefix
)

// ErrBuiltInKeys means that Vault comes too late.
var ErrBuiltInKeys = errors.New("this cluster's CAs are built in, and cannot move to Vault; " +
	"to build a cluster on Vault, give it another prefix or etcd in config.yml, or run `ckecli reset` first")

// ErrKeysChanged means that the Custody that a change was based on is out of date.
var ErrKeysChanged = errors.New("the cluster's keys were changed meanwhile; try again")

// Custody says who holds the cluster's keys, and what is known of them.
type Custody struct {
	// Vault is the value of CKE's key `vault`. It is nil if there is none, or the CAs are built in.
	Vault []byte
	// BuiltIn means that the CAs' keys are sealed in the store.
	BuiltIn bool
	Trust   state.Trust

	trustRevision int64
}

// Custody reads afresh.
func (s *Store) Custody(ctx context.Context) (Custody, error) {
	done, err := s.txn(ctx, nil, clientv3.OpGet(vaultKey), firstUnder(sealedCAPrefix), clientv3.OpGet(state.TrustKey))
	if err != nil {
		return Custody{}, err
	}
	c := Custody{BuiltIn: oneAt(done, 1) != nil}
	if !c.BuiltIn {
		c.Vault = oneAt(done, 0).GetValue()
	}
	if kv := oneAt(done, 2); kv != nil {
		c.trustRevision = kv.ModRevision
		c.Trust, err = decode[state.Trust](kv)
	}
	return c, err
}

func firstUnder(prefix string) clientv3.Op {
	return clientv3.OpGet(prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1))
}

// PutVault sets CKE's key `vault`, or fails with ErrBuiltInKeys.
func (s *Store) PutVault(ctx context.Context, config []byte) error {
	done, err := s.txn(ctx, []clientv3.Cmp{absent(sealedCAPrefix).WithPrefix()}, clientv3.OpPut(vaultKey, string(config)))
	if err == nil && !done.Succeeded {
		return ErrBuiltInKeys
	}
	return err
}

// CACertificate returns a CA's PEM as it was stored, or ErrNotFound.
func (s *Store) CACertificate(ctx context.Context, ca service.CA) ([]byte, error) {
	kv, err := s.getOne(ctx, caPrefix+string(ca))
	return kv.GetValue(), err
}

// ServiceAccount returns the PEM pair in CKE's keys, or ErrNotFound. With built-in CAs, the key is not there.
func (s *Store) ServiceAccount(ctx context.Context) (certificate, key []byte, err error) {
	done, err := s.txn(ctx, nil, clientv3.OpGet(serviceAccountPrefix+"certificate"), clientv3.OpGet(serviceAccountPrefix+"key"))
	if err != nil {
		return nil, nil, err
	}
	if oneAt(done, 0) == nil && oneAt(done, 1) == nil {
		return nil, nil, ErrNotFound
	}
	return oneAt(done, 0).GetValue(), oneAt(done, 1).GetValue(), nil
}

// KeyChange is written all at once. What is left empty stays as it is.
type KeyChange struct {
	Trust state.Trust
	// A nil value in Sealed deletes its key.
	Sealed map[string][]byte
	CAs    map[service.CA][]byte
	// The service account's pair goes into CKE's keys, in clear.
	ServiceAccountCertificate, ServiceAccountKey []byte
}

// op makes the change if the Trust is still that of from.
func (c KeyChange) op(from Custody) clientv3.Op {
	var ops []clientv3.Op
	if c.Trust.Exists() {
		ops = append(ops, changeOp(state.PutTrust(c.Trust)))
	}
	for name, value := range c.Sealed {
		ops = append(ops, changeOp(state.Change{Key: sealedPrefix + name, Value: value}))
	}
	for ca, certificate := range c.CAs {
		ops = append(ops, clientv3.OpPut(caPrefix+string(ca), string(certificate)))
	}
	if c.ServiceAccountCertificate != nil {
		ops = append(ops, clientv3.OpPut(serviceAccountPrefix+"certificate", string(c.ServiceAccountCertificate)))
	}
	if c.ServiceAccountKey != nil {
		ops = append(ops, clientv3.OpPut(serviceAccountPrefix+"key", string(c.ServiceAccountKey)))
	}
	return clientv3.OpTxn([]clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(state.TrustKey), "=", from.trustRevision)}, ops, nil)
}

// ChangeKeys makes the change, or fails with ErrKeysChanged. It may also fail so after a request that was cut off and repeated.
func (s *Store) ChangeKeys(ctx context.Context, from Custody, change KeyChange) error {
	done, err := s.txn(ctx, nil, change.op(from))
	if err == nil && !done.Responses[0].GetResponseTxn().GetSucceeded() {
		return ErrKeysChanged
	}
	return err
}

// ChangeKeys is the Store's, fenced. When it returns, the Mirror shows the Trust that is stored.
func (l *Leadership) ChangeKeys(ctx context.Context, from Custody, change KeyChange) error {
	done, err := l.fenced(ctx, change.op(from), clientv3.OpGet(state.TrustKey, clientv3.WithKeysOnly()))
	if err != nil {
		return err
	}
	if err := l.await(ctx, oneAt(done, 1).GetModRevision(), nil); err != nil || done.Responses[0].GetResponseTxn().GetSucceeded() {
		return err
	}
	return ErrKeysChanged
}

// NodeKeys returns the operator's SSH keys for nodes, sealed, or ErrNotFound. Like SSHKey, they outlive a reset.
func (s *Store) NodeKeys(ctx context.Context) ([]byte, error) {
	kv, err := s.getOne(ctx, nodeKeysKey)
	return kv.GetValue(), err
}

// PutNodeKeys replaces them, or deletes them if sealed is nil.
func (s *Store) PutNodeKeys(ctx context.Context, sealed []byte) error {
	_, err := s.txn(ctx, nil, changeOp(state.Change{Key: nodeKeysKey, Value: sealed}))
	return err
}
