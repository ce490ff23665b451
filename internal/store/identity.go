package store

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/storefile"
)

const firstEpoch = 1

// Identity tells this store from every other.
type Identity struct {
	// ClusterID is random. A node that holds another one is left alone.
	ClusterID string `json:"cluster_id"`
	// Epoch is the first half of every leader's token.
	Epoch int64 `json:"epoch"`
	// KeyFingerprint identifies the key that seals the private keys. It is empty if the store had a Vault from the start.
	KeyFingerprint string `json:"key_fingerprint"`
	// Origin is zero unless an import has filled the store.
	Origin Origin `json:"origin,omitzero"`
}

// Origin is the point in another store at which an export was read.
type Origin struct {
	Epoch    int64 `json:"epoch"`
	Revision int64 `json:"revision"`
}

// Lacks reports whether a node's copy may hold keys, logins or a cluster file that never reached this store.
func (i Identity) Lacks(kept storefile.Label) bool {
	switch {
	case kept.ClusterID != i.ClusterID || kept.Epoch == i.Epoch:
		return false
	case i.Origin.Epoch == 0:
		return kept.Epoch > i.Epoch
	case kept.Epoch == i.Origin.Epoch:
		return kept.Mark.Vital > i.Origin.Revision
	}
	return kept.Epoch > i.Origin.Epoch
}

// Identity returns ErrNotFound until CreateIdentity has run.
func (s *Store) Identity(ctx context.Context) (Identity, error) {
	return getJSON[Identity](ctx, s, identityKey)
}

// CreateIdentity makes the identity unless there is one, and returns the one that is stored now.
func (s *Store) CreateIdentity(ctx context.Context, keyFingerprint string) (Identity, error) {
	encoded, err := json.Marshal(Identity{ClusterID: newClusterID(), Epoch: firstEpoch, KeyFingerprint: keyFingerprint})
	if err != nil {
		return Identity{}, err
	}
	ops := append([]clientv3.Op{putIfAbsent(identityKey, string(encoded)), clientv3.OpGet(identityKey)}, stampVersions()...)
	done, err := s.txn(ctx, nil, ops...)
	if err != nil {
		return Identity{}, err
	}
	return decode[Identity](oneAt(done, 1))
}

func newClusterID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

// renewClusterID makes strangers of the hosts that a forgotten cluster left behind, so that their etcd can never mix with the next one's.
func (s *Store) renewClusterID(ctx context.Context) ([]clientv3.Op, error) {
	identity, err := s.Identity(ctx)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	identity.ClusterID = newClusterID()
	encoded, err := json.Marshal(identity)
	return []clientv3.Op{clientv3.OpPut(identityKey, string(encoded))}, err
}
