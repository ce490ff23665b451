// Package snapshottest writes small snapshots in etcd's layout, for tests that need no running etcd.
package snapshottest

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// Put is one write. An empty value deletes the key.
type Put struct{ Key, Value string }

// Write is Save to a temporary file, whose path it returns.
func Write(t *testing.T, puts ...Put) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "snapshot")
	testkit.Must(t, Save(path, puts...))
	return path
}

// Save makes a snapshot of etcd 3.6 after those writes, the first of which has revision 2.
func Save(path string, puts ...Put) error {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true})
	if err != nil {
		return err
	}
	if err := errors.Join(db.Update(func(tx *bbolt.Tx) error { return fill(tx, puts) }), db.Close()); err != nil {
		return err
	}
	content, err := os.ReadFile(path)
	return errors.Join(err, os.WriteFile(path, WithDigest(content), 0o600))
}

func fill(tx *bbolt.Tx, puts []Put) error {
	meta, metaErr := tx.CreateBucket([]byte("meta"))
	revisions, err := tx.CreateBucket([]byte("key"))
	if err = errors.Join(err, metaErr); err != nil {
		return err
	}
	for i, put := range puts {
		revision := append(binary.BigEndian.AppendUint64(nil, uint64(i+2)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
		if put.Value == "" {
			revision = append(revision, 't')
		}
		value, err := proto.Marshal(&mvccpb.KeyValue{Key: []byte(put.Key), Value: []byte(put.Value)})
		if err = errors.Join(err, revisions.Put(revision, value)); err != nil {
			return err
		}
	}
	return meta.Put([]byte("storageVersion"), []byte("3.6.0"))
}

// WithDigest ends a database as etcd ends a snapshot.
func WithDigest(database []byte) []byte {
	sum := sha256.Sum256(database)
	return slices.Concat(database, sum[:])
}
