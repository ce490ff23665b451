package etcdseed

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/slipway-k8s/slipway/internal/etcdfolder"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func start(t *testing.T, dir string) *embed.Etcd {
	t.Helper()
	etcd, err := embed.StartEtcd(quietConfig(dir))
	testkit.Must(t, err)
	<-etcd.Server.ReadyNotify()
	return etcd
}

// lagging returns the folder of a member whose database lacks the last two writes, the second of which depends on the first's revision.
func lagging(t *testing.T) (dir string, summary etcdfolder.Summary) {
	dir = t.TempDir()
	etcd := start(t, dir)
	_, err := etcd.Server.Put(t.Context(), &pb.PutRequest{Key: []byte("early"), Value: []byte("1")})
	testkit.Must(t, err)
	etcd.Close()
	early, err := os.ReadFile(filepath.Join(dir, etcdfolder.Database))
	testkit.Must(t, err)

	etcd = start(t, dir)
	put, err := etcd.Server.Put(t.Context(), &pb.PutRequest{Key: []byte("late"), Value: []byte("1")})
	testkit.Must(t, err)
	_, err = etcd.Server.Txn(t.Context(), &pb.TxnRequest{
		Compare: []*pb.Compare{{Key: []byte("late"), Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: put.Header.Revision}}},
		Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte("late"), Value: []byte("2")}}}},
	})
	testkit.Must(t, err)
	summary = etcdfolder.Summary{
		ClusterID: uint64(etcd.Server.Cluster().ID()), MemberID: uint64(etcd.Server.MemberID()),
		Term: etcd.Server.Term(), Index: etcd.Server.CommittedIndex(), DatabaseSize: int64(len(early)),
	}
	etcd.Close()
	testkit.Must(t, os.WriteFile(filepath.Join(dir, etcdfolder.Database), early, 0o600))
	return dir, summary
}

func TestFromAMemberWhoseLogIsAhead(t *testing.T) {
	source, want := lagging(t)
	if got, err := etcdfolder.Summarize(source); err != nil || got != want {
		t.Fatalf("the folder is summed up as %+v, %v; want %+v", got, err, want)
	}
	if id := FoundedID(embed.NewConfig().InitialClusterToken, []string{embed.DefaultInitialAdvertisePeerURLs}); id != want.ClusterID {
		t.Errorf("the founded ID is %x, not %x", id, want.ClusterID)
	}
	var archive bytes.Buffer
	testkit.Must(t, etcdfolder.Pack(source, &archive))
	if etcdfolder.Unpack(bytes.NewReader(archive.Bytes()[:archive.Len()-1]), t.TempDir()) == nil {
		t.Error("an archive that is cut short was unpacked")
	}
	copied, seed := t.TempDir(), t.TempDir()
	testkit.Must(t, etcdfolder.Unpack(&archive, copied))
	database := filepath.Join(copied, "snapshot")
	if info, err := Snapshot(t.Context(), copied, database); err != nil || info.Revision != 4 {
		t.Fatalf("the snapshot is %+v: %v", info, err)
	}
	const revision, stranger = 1 << 50, 7
	id, err := Build(database, seed, Member{
		Name: "seed", PeerURL: "https://192.0.2.1:2380", ClusterID: want.ClusterID, Removed: []uint64{want.MemberID, stranger}, Revision: revision,
	})
	testkit.Must(t, err)

	etcd := start(t, seed)
	defer etcd.Close()
	server := etcd.Server
	all, err := server.Range(t.Context(), &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}})
	testkit.Must(t, err)
	if len(all.Kvs) != 2 || string(all.Kvs[1].Value) != "2" || all.Header.Revision != revision {
		t.Errorf("the new etcd holds %v", all)
	}
	if uint64(server.Cluster().ID()) != want.ClusterID || uint64(server.MemberID()) != id || len(server.Cluster().Members()) != 1 {
		t.Errorf("it is %v in %v", server.MemberID(), server.Cluster())
	}
	if !server.IsIDRemoved(want.MemberID) || !server.IsIDRemoved(stranger) {
		t.Error("it would talk to an old member")
	}
	if _, err := server.Range(t.Context(), &pb.RangeRequest{Key: []byte("early"), Revision: revision - 1}); !errors.Is(err, mvcc.ErrCompacted) {
		t.Errorf("a read of an old revision gave %v", err)
	}
}

func TestAFolderThatCannotBePackedSaysWhy(t *testing.T) {
	var archive bytes.Buffer
	testkit.WantError(t, etcdfolder.Pack(t.TempDir(), &archive), "snap/db")
	testkit.WantError(t, etcdfolder.Unpack(&archive, t.TempDir()), "snap/db")
}
