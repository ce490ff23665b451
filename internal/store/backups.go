package store

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

const backupKeyKey = "backup-key"

// EnsureBackupKey stores the key unless there is one, and returns the one that is stored now.
func (s *Store) EnsureBackupKey(ctx context.Context, key []byte) ([]byte, error) {
	done, err := s.txn(ctx, nil, putIfAbsent(backupKeyKey, string(key)), clientv3.OpGet(backupKeyKey))
	if err != nil {
		return nil, err
	}
	return oneAt(done, 1).Value, nil
}

// ExportForBackup is the Export of a Mover, for a store in use.
func (s *Store) ExportForBackup(ctx context.Context) (*storefile.Copy, error) {
	return (&Mover{s}).Export(ctx)
}

// RecordBackup writes the changes of state.PutBackup for a program that does not lead.
func (s *Store) RecordBackup(ctx context.Context, changes ...state.Change) error {
	ops := make([]clientv3.Op, len(changes))
	for i, c := range changes {
		ops[i] = changeOp(c)
	}
	_, err := s.txn(ctx, nil, ops...)
	return err
}
