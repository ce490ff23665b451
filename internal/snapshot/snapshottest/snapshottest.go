// Package snapshottest writes small snapshots in etcd's layout, for tests that need no running etcd.
package snapshottest

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// Put is one write. An empty value deletes the key.
type Put struct{ Key, Value string }

// Write returns the path of a snapshot of etcd 3.6 after those writes, the first of which has revision 2.
func Write(t *testing.T, puts ...Put) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "snapshot")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true})
	testkit.Must(t, err)
	testkit.Must(t, errors.Join(db.Update(func(tx *bbolt.Tx) error {
		meta, err := tx.CreateBucket([]byte("meta"))
		testkit.Must(t, err)
		revisions, err := tx.CreateBucket([]byte("key"))
		testkit.Must(t, err)
		for i, put := range puts {
			revision := append(binary.BigEndian.AppendUint64(nil, uint64(i+2)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
			if put.Value == "" {
				revision = append(revision, 't')
			}
			value, err := proto.Marshal(&mvccpb.KeyValue{Key: []byte(put.Key), Value: []byte(put.Value)})
			testkit.Must(t, errors.Join(err, revisions.Put(revision, value)))
		}
		return meta.Put([]byte("storageVersion"), []byte("3.6.0"))
	}), db.Close()))
	content, err := os.ReadFile(path)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(path, WithDigest(content), 0o600))
	return path
}

// WithDigest ends a database as etcd ends a snapshot.
func WithDigest(database []byte) []byte {
	sum := sha256.Sum256(database)
	return append(database[:len(database):len(database)], sum[:]...)
}
