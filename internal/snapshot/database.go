package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// revisionSize is that of a key in the bucket of revisions. A deletion's key has one byte more.
const revisionSize = 17

func readDatabase(ctx context.Context, path string, info *Info) (err error) {
	// bbolt trusts its pages, and a sound digest only shows that they are those of the member.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return fmt.Errorf("its database cannot be opened: %w", err)
	}
	defer func() { _ = db.Close() }()
	return db.View(func(tx *bbolt.Tx) (damage error) {
		if tx.Size() > info.Size-sha256.Size {
			return fmt.Errorf("%w: its database has %d bytes", ErrTruncated, tx.Size())
		}
		revisions, meta := tx.Bucket([]byte("key")), tx.Bucket([]byte("meta"))
		if revisions == nil || meta == nil {
			return fmt.Errorf("%w, but the database of another program", ErrNotSnapshot)
		}
		if err := readRevisions(ctx, revisions, info); err != nil {
			return err
		}
		// A compaction may have dropped the last write, if that was a deletion.
		if compacted := meta.Get([]byte("finishedCompactRev")); len(compacted) >= revisionSize {
			info.Revision = max(info.Revision, revisionOf(compacted))
		}
		version := meta.Get([]byte("storageVersion"))
		if cluster := tx.Bucket([]byte("cluster")); version == nil && cluster != nil {
			version = cluster.Get([]byte("clusterVersion"))
		}
		info.EtcdVersion = strings.TrimSuffix(string(version), ".0")
		for err := range tx.Check() { // The check goes on until its channel is drained.
			damage = fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		return damage
	})
}

func revisionOf(key []byte) int64 { return int64(binary.BigEndian.Uint64(key)) }

// readRevisions replays the history, so that the last word on each key counts.
func readRevisions(ctx context.Context, revisions *bbolt.Bucket, info *Info) error {
	encryptedWith := map[string]string{}
	var last []byte
	err := revisions.ForEach(func(revision, value []byte) error {
		var kv mvccpb.KeyValue
		if len(revision) < revisionSize || bytes.Compare(last, revision) >= 0 || proto.Unmarshal(value, &kv) != nil {
			return fmt.Errorf("%w: the write after revision %d cannot be read", ErrDamaged, info.Revision)
		}
		last, info.Revision = revision, revisionOf(revision)
		switch key := string(kv.Key); key {
		case ClusterIDKey:
			info.ClusterID = string(kv.Value)
		case rootCAKey:
			info.CAKeyIDs = keyIDs(kv.Value)
		default:
			if name := encryptionKeyOf(kv.Value); name != "" {
				encryptedWith[key] = name
			} else {
				delete(encryptedWith, key)
			}
		}
		return ctx.Err()
	})
	info.EncryptionKeys = slices.Compact(slices.Sorted(maps.Values(encryptedWith)))
	return err
}

// encryptedValue matches the prefix k8s:enc:PROVIDER:VERSION:NAME: of a value. A name that begins with a time has colons of its own.
var encryptedValue = regexp.MustCompile(`^k8s:enc:[a-z]+:v\d+:((?:\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[+-]\d\d:)?)?[^:]*):`)

func encryptionKeyOf(value []byte) string {
	if match := encryptedValue.FindSubmatch(value); match != nil {
		return string(match[1])
	}
	return ""
}
