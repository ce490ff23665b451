package store

import (
	"context"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// HostKey returns the SSH host key pinned for an address, as authorized_keys text, or ErrNotFound.
func (s *Store) HostKey(ctx context.Context, address string) (string, error) {
	kv, err := s.getOne(ctx, hostKeyPrefix+address)
	return string(kv.GetValue()), err
}

// PinHostKey stores key unless the address has one, and returns the one that is pinned now.
func (s *Store) PinHostKey(ctx context.Context, address, key string) (pinned string, err error) {
	done, err := s.txn(ctx, nil, putIfAbsent(hostKeyPrefix+address, key), clientv3.OpGet(hostKeyPrefix+address))
	if err != nil {
		return "", err
	}
	return string(oneAt(done, 1).GetValue()), nil
}

// ReplaceHostKey pins key, whatever was pinned before. An empty key removes the pin.
func (s *Store) ReplaceHostKey(ctx context.Context, address, key string) error {
	op := clientv3.OpPut(hostKeyPrefix+address, key)
	if key == "" {
		op = clientv3.OpDelete(hostKeyPrefix + address)
	}
	_, err := s.txn(ctx, nil, op)
	return err
}

// HostKeys returns every pinned key by address.
func (s *Store) HostKeys(ctx context.Context) (map[string]string, error) {
	found, err := s.get(ctx, hostKeyPrefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	keys := make(map[string]string, len(found.Kvs))
	for _, kv := range found.Kvs {
		keys[strings.TrimPrefix(string(kv.Key), hostKeyPrefix)] = string(kv.Value)
	}
	return keys, nil
}
