package etcdseed

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/protobuf/proto"

	"github.com/slipway-k8s/slipway/internal/etcdfolder"
)

// replay brings the database in a copy of a data folder up to the end of its log, and counts the requests that it lacked.
// The database must have been checked for damage.
//
// Entries that the member did not know to be committed are applied too, as they would be if it were elected:
// the leader may have acknowledged them.
func replay(ctx context.Context, dir string) (replayed int, err error) {
	database := filepath.Join(dir, etcdfolder.Database)
	var applied uint64
	var storageVersion, clusterVersion []byte
	err = edit(database, func(tx *bbolt.Tx) error {
		meta := tx.Bucket(schema.Meta.Name())
		if index := meta.Get(schema.MetaConsistentIndexKeyName); len(index) == 8 {
			applied = binary.BigEndian.Uint64(index)
		}
		storageVersion = bytes.Clone(meta.Get(schema.MetaStorageVersionName))
		clusterVersion = bytes.Clone(tx.Bucket(schema.Cluster.Name()).Get(schema.ClusterClusterVersionKeyName))
		return nil
	})
	if err != nil {
		return 0, err
	}
	requests, err := requestsAfter(filepath.Join(dir, etcdfolder.LogDir), applied)
	if err != nil || len(requests) == 0 {
		return 0, err
	}

	scratch := filepath.Join(dir, "replay")
	if _, err := found(database, scratch, Member{Name: embed.DefaultName, PeerURL: embed.DefaultInitialAdvertisePeerURLs}, requests); err != nil {
		return 0, err
	}
	if err := runUntilReady(ctx, scratch); err != nil {
		return 0, fmt.Errorf("apply the log: %w", err)
	}
	if err := os.Rename(filepath.Join(scratch, etcdfolder.Database), database); err != nil {
		return 0, err
	}
	// The built-in etcd may be newer than the cluster's. Its versions differ in nothing but these numbers.
	return len(requests), edit(database, func(tx *bbolt.Tx) error {
		return errors.Join(
			putOrDelete(tx.Bucket(schema.Meta.Name()), schema.MetaStorageVersionName, storageVersion),
			putOrDelete(tx.Bucket(schema.Cluster.Name()), schema.ClusterClusterVersionKeyName, clusterVersion),
		)
	})
}

func putOrDelete(bucket *bbolt.Bucket, key, value []byte) error {
	if value == nil {
		return bucket.Delete(key)
	}
	return bucket.Put(key, value)
}

// requestsAfter returns the log's requests beyond an index, less those that concern the members.
func requestsAfter(logDir string, applied uint64) (requests [][]byte, err error) {
	snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), logDir)
	if err != nil {
		return nil, fmt.Errorf("its log is damaged: %w", err)
	}
	start := &walpb.Snapshot{}
	if len(snapshots) > 0 {
		start = snapshots[len(snapshots)-1]
	}
	if start.GetIndex() > applied {
		return nil, fmt.Errorf("its database ends at entry %d and its log goes on from %d, as when a member stops while it catches up", applied, start.GetIndex())
	}
	log, err := wal.OpenForRead(zap.NewNop(), logDir, start)
	if err != nil {
		return nil, fmt.Errorf("its log is damaged: %w", err)
	}
	defer func() { _ = log.Close() }()
	_, _, entries, err := log.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("its log is damaged: %w", err)
	}
	for _, e := range entries {
		if e.GetIndex() <= applied || e.GetType() != raftpb.EntryNormal || len(e.Data) == 0 {
			continue
		}
		var r etcdserverpb.InternalRaftRequest
		if err := proto.Unmarshal(e.Data, &r); err != nil {
			return nil, fmt.Errorf("entry %d of its log is damaged: %w", e.GetIndex(), err)
		}
		if r.ClusterMemberAttrSet == nil && r.ClusterVersionSet == nil && r.DowngradeInfoSet == nil {
			requests = append(requests, e.Data)
		}
	}
	return requests, nil
}

// runUntilReady runs an etcd that listens nowhere. It is ready once it has applied its whole log.
func runUntilReady(ctx context.Context, dir string) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // This is how etcd reports most damage.
			err = fmt.Errorf("%v", cause)
		}
	}()
	etcd, err := embed.StartEtcd(quietConfig(dir))
	if err != nil {
		return err
	}
	defer etcd.Close()
	select {
	case <-etcd.Server.ReadyNotify():
		return nil
	case <-etcd.Server.StopNotify():
		return errors.New("etcd stopped by itself")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func quietConfig(dir string) *embed.Config {
	c := embed.NewConfig()
	c.Dir, c.ListenPeerUrls, c.ListenClientUrls = dir, nil, nil
	c.TickMs, c.ElectionMs, c.QuotaBackendBytes = 10, 100, 1<<40
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(zapcore.NewNopCore(), zap.WithFatalHook(zapcore.WriteThenPanic)))
	return c
}
