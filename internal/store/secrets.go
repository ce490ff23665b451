package store

import (
	"context"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Secrets returns all that Sealed knows, by name, and the keys that a store with a Vault holds in clear.
func (s *Store) Secrets(ctx context.Context) (sealed map[string][]byte, inClear [][]byte, err error) {
	done, err := s.txn(ctx, nil, clientv3.OpGet(sealedPrefix, clientv3.WithPrefix()), clientv3.OpGet(serviceAccountPrefix+"key"), clientv3.OpGet(backupKeyKey))
	if err != nil {
		return nil, nil, err
	}
	sealed = map[string][]byte{}
	for _, kv := range done.Responses[0].GetResponseRange().GetKvs() {
		sealed[strings.TrimPrefix(string(kv.Key), sealedPrefix)] = kv.Value
	}
	return sealed, [][]byte{oneAt(done, 1).GetValue(), oneAt(done, 2).GetValue()}, nil
}
