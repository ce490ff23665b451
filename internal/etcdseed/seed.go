// Package etcdseed makes, from a database, the data folder of a new etcd's first member.
//
// The new etcd has the old one's cluster ID, and knows the old members as removed. So one that comes back
// is told so by the first new member that it dials, and exits. All revisions of the old etcd count as compacted.
// The package works on copies in a folder of the caller's, and keeps a database at its version of etcd.
package etcdseed

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/snap"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/slipway-k8s/slipway/internal/etcdfolder"
)

// The log of a new member begins after a snapshot, so that those who join are sent the database.
const firstTerm, firstIndex uint64 = 1, 1

// Member describes the first member.
type Member struct {
	Name, PeerURL string
	// ClusterID is the old etcd's. With 0, it is a new one.
	ClusterID uint64
	// Removed holds old members that the database may not know of.
	Removed []uint64
	// Revision is where the new etcd begins. It must be beyond any that a client has seen.
	Revision int64
}

// Build turns a database into the data folder dir, and returns the member's ID. The file moves there.
func Build(database, dir string, m Member) (id uint64, err error) {
	err = edit(database, func(tx *bbolt.Tx) error {
		// An alarm would stop the new etcd for what ailed the old.
		if err := empty(tx, schema.Alarm.Name()); err != nil {
			return err
		}
		// etcd goes on from a compaction that is due, if that is beyond its last key.
		revision := mvcc.RevToBytes(mvcc.Revision{Main: m.Revision}, mvcc.NewRevBytes())
		return tx.Bucket(schema.Meta.Name()).Put(schema.ScheduledCompactKeyName, revision)
	})
	if err == nil {
		id, err = found(database, dir, m, nil)
	}
	if err != nil {
		return 0, fmt.Errorf("make etcd's new data folder in %s: %w", dir, err)
	}
	return id, nil
}

// FoundedID is the cluster ID of an etcd whose first members had that token and those peer URLs, or 0 if there can be none.
func FoundedID(token string, peerURLs []string) uint64 {
	peers := types.URLsMap{}
	for _, peer := range peerURLs {
		urls, err := types.NewURLs([]string{peer})
		if err != nil {
			return 0
		}
		peers[peer] = urls
	}
	cluster, err := membership.NewClusterFromURLsMap(zap.NewNop(), token, peers)
	if err != nil {
		return 0
	}
	return uint64(cluster.ID())
}

// found makes a folder whose one member has the requests still to apply.
func found(database, dir string, m Member, requests [][]byte) (uint64, error) {
	member := &membership.Member{
		ID: types.ID(randomID()), Attributes: membership.Attributes{Name: m.Name}, RaftAttributes: membership.RaftAttributes{PeerURLs: []string{m.PeerURL}},
	}
	if m.ClusterID == 0 {
		m.ClusterID = randomID()
	}
	voters := &raftpb.ConfState{Voters: []uint64{uint64(member.ID)}}
	if err := edit(database, func(tx *bbolt.Tx) error { return replaceMembers(tx, member, voters, m.Removed) }); err != nil {
		return 0, err
	}
	if err := os.MkdirAll(filepath.Join(dir, etcdfolder.SnapDir), 0o700); err != nil {
		return 0, err
	}
	if err := os.Rename(database, filepath.Join(dir, etcdfolder.Database)); err != nil {
		return 0, err
	}
	cluster := membership.NewClusterFromMembers(zap.NewNop(), types.ID(m.ClusterID), []*membership.Member{member})
	err := snap.New(zap.NewNop(), filepath.Join(dir, etcdfolder.SnapDir)).SaveSnap(&raftpb.Snapshot{
		Data:     etcdserver.GetMembershipInfoInV2Format(zap.NewNop(), cluster),
		Metadata: &raftpb.SnapshotMetadata{Term: new(firstTerm), Index: new(firstIndex), ConfState: voters},
	})
	if err != nil {
		return 0, err
	}
	return uint64(member.ID), writeLog(dir, m.ClusterID, voters, requests)
}

func randomID() uint64 {
	var id [8]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return binary.BigEndian.Uint64(id[:]) | 1
}

func replaceMembers(tx *bbolt.Tx, member *membership.Member, voters *raftpb.ConfState, removed []uint64) error {
	members, gone, meta := tx.Bucket(schema.Members.Name()), tx.Bucket(schema.MembersRemoved.Name()), tx.Bucket(schema.Meta.Name())
	remove := func(id, _ []byte) error { return gone.Put(id, []byte("removed")) }
	err := members.ForEach(remove)
	for _, id := range removed {
		err = errors.Join(err, remove(schema.BackendMemberKey(types.ID(id)), nil))
	}
	encodedMember, memberErr := json.Marshal(member)
	encodedVoters, votersErr := json.Marshal(voters)
	if err := errors.Join(err, memberErr, votersErr, empty(tx, schema.Members.Name())); err != nil {
		return err
	}
	return errors.Join(
		tx.Bucket(schema.Members.Name()).Put(schema.BackendMemberKey(member.ID), encodedMember),
		tx.Bucket(schema.Cluster.Name()).Delete(schema.ClusterDowngradeKeyName),
		meta.Put(schema.MetaConfStateName, encodedVoters),
		meta.Put(schema.MetaTermKeyName, binary.BigEndian.AppendUint64(nil, firstTerm)),
		meta.Put(schema.MetaConsistentIndexKeyName, binary.BigEndian.AppendUint64(nil, firstIndex)),
	)
}

func writeLog(dir string, clusterID uint64, voters *raftpb.ConfState, requests [][]byte) error {
	id := voters.Voters[0]
	metadata, err := proto.Marshal(&etcdserverpb.Metadata{NodeID: &id, ClusterID: &clusterID})
	if err != nil {
		return err
	}
	log, err := wal.Create(zap.NewNop(), filepath.Join(dir, etcdfolder.LogDir), metadata)
	if err != nil {
		return err
	}
	entries := make([]*raftpb.Entry, len(requests))
	for i, request := range requests {
		entries[i] = &raftpb.Entry{Term: new(firstTerm), Index: new(firstIndex + 1 + uint64(i)), Data: request}
	}
	return errors.Join(
		log.SaveSnapshot(&walpb.Snapshot{Term: new(firstTerm), Index: new(firstIndex), ConfState: voters}),
		log.Save(&raftpb.HardState{Term: new(firstTerm), Vote: &id, Commit: new(firstIndex + uint64(len(entries)))}, entries),
		log.Close(),
	)
}

// edit changes a database that has been checked for damage.
func edit(database string, change func(*bbolt.Tx) error) error {
	db, err := bbolt.Open(database, 0o600, &bbolt.Options{NoFreelistSync: true})
	if err != nil {
		return err
	}
	return errors.Join(db.Update(func(tx *bbolt.Tx) error {
		for _, bucket := range schema.AllBuckets {
			if _, err := tx.CreateBucketIfNotExists(bucket.Name()); err != nil {
				return err
			}
		}
		return change(tx)
	}), db.Close())
}

func empty(tx *bbolt.Tx, bucket []byte) error {
	if err := tx.DeleteBucket(bucket); err != nil {
		return err
	}
	_, err := tx.CreateBucket(bucket)
	return err
}
