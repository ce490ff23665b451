package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func historyOf(ctx context.Context, s *Store) string {
	var lines []string
	for _, r := range must(s.ClusterHistory(ctx)) {
		lines = append(lines, fmt.Sprint(r.Generation, " ", r.Cluster.Name, " ", r.Author))
	}
	return strings.Join(lines, ", ")
}

func count(ctx context.Context, s *Store, prefix string) int64 {
	return must(s.get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())).Count
}

func TestPutCluster(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, cfg config.Config) {
		s := open(t, cfg)
		if _, err := s.GetCluster(ctx); !errors.Is(err, ErrNotFound) || err.Error() != "not found" {
			t.Fatalf("empty store: %v", err)
		}
		put(ctx, t, s, named("a"))
		before := etcdRevision(ctx, s)
		if generation, changed, err := s.PutCluster(ctx, named("a"), PutOptions{}); generation != 1 || changed || err != nil || etcdRevision(ctx, s) != before {
			t.Errorf("same content: generation %d, changed %t, %v", generation, changed, err)
		}

		var writers errgroup.Group
		var winners atomic.Int32
		for i := range 8 {
			writers.Go(func() error {
				_, _, err := s.PutCluster(ctx, named(fmt.Sprint(i)), PutOptions{IfGeneration: new(int64(1))})
				if err == nil {
					winners.Add(1)
				} else if !errors.Is(err, ErrGenerationMismatch) {
					return err
				}
				return nil
			})
		}
		testkit.Must(t, writers.Wait())
		current := must(s.GetCluster(ctx))
		if winners.Load() != 1 || current.Generation != 2 || current.Time.IsZero() {
			t.Errorf("%d winners, then %+v", winners.Load(), current)
		}
		plain := must(s.client.Get(ctx, "/cke/cluster")).Kvs[0].Value
		if string(plain) != string(must(json.Marshal(current.Cluster))) || string(must(s.getOne(ctx, configVersionKey)).Value) != "2" {
			t.Errorf("CKE would read %s", plain)
		}
	})
}

func TestWritesByCKEAreNewGenerations(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	m := must(s.Mirror(ctx))
	byCKE := func(name string, generation int64) {
		t.Helper()
		must(s.kv.Put(ctx, clusterKey, `{"name":"`+name+`"}`))
		if r := must(s.GetCluster(ctx)); r.Generation != generation || r.Cluster.Name != name {
			t.Fatalf("got %s at %d, want %s at %d", r.Cluster.Name, r.Generation, name, generation)
		}
		testkit.Must(t, m.await(ctx, func(r *replica) bool { return r.state.Generation == generation }))
	}
	byCKE("a", 1)
	if generation := put(ctx, t, s, named("a")); generation != 1 {
		t.Errorf("the same content in our spelling made generation %d", generation)
	}
	put(ctx, t, s, named("b"))
	byCKE("c", 3)
	byCKE("b", 4)
	put(ctx, t, s, largeCluster())
	byCKE("d", 6)
	testkit.Must(t, s.ForgetCluster(ctx))
	byCKE("e", 7)
	if diff := cmp.Diff("7 e CKE, 6 d CKE, 5 large test, 4 b CKE, 2 b test, 1 a CKE", historyOf(ctx, s)); diff != "" {
		t.Error(diff)
	}

	must(s.kv.Put(ctx, clusterKey, "{"))
	if _, err := s.ReadState(ctx); err == nil || !strings.Contains(err.Error(), "key cluster is damaged") {
		t.Errorf("damaged file: %v", err)
	}
	if generation := put(ctx, t, s, named("f")); generation != 9 || !strings.HasPrefix(historyOf(ctx, s), "9 f test, 6 d") {
		t.Errorf("after mending: generation %d, history %s", generation, historyOf(ctx, s))
	}
}

func TestLargeClusterAndBoundedHistory(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	large := largeCluster()
	put(ctx, t, s, named("small"))
	put(ctx, t, s, large)
	if _, err := s.getOne(ctx, clusterKey); !errors.Is(err, ErrNotFound) {
		t.Errorf("CKE's key still holds the older file: %v", err)
	}
	if chunks, leases := count(ctx, s, clusterChunkPrefix), must(s.client.Leases(ctx)).Leases; chunks < 2 || len(leases) > 0 {
		t.Errorf("%d chunks, %d leases", chunks, len(leases))
	}
	if !reflect.DeepEqual(large.Nodes, must(s.ReadState(ctx)).Cluster.Nodes) {
		t.Error("the nodes came back changed")
	}
	for i := range keptGenerations - 1 {
		put(ctx, t, s, named(fmt.Sprint(i)))
	}
	if len(must(s.GetClusterAt(ctx, 2)).Cluster.Nodes) != 5000 {
		t.Error("the oldest generation lost nodes")
	}
	put(ctx, t, s, named("last"))
	if _, err := s.GetClusterAt(ctx, 2); !errors.Is(err, ErrNotFound) {
		t.Errorf("a dropped generation: %v", err)
	}
	if entries, chunks := count(ctx, s, historyPrefix), count(ctx, s, clusterChunkPrefix); entries != keptGenerations || chunks != 0 {
		t.Errorf("%d entries and %d chunks are left", entries, chunks)
	}
}

func TestForgetCluster(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	identity := must(s.CreateIdentity(ctx, "fingerprint"))
	must(s.PinHostKey(ctx, "a", "key"))
	put(ctx, t, s, named("a"))
	l := must(s.Campaign(ctx, "one", longTTL))
	testkit.Must(t, l.Record(ctx, member("a")))
	testkit.Must(t, l.BeginRecord(ctx, &slipway.Record{}))
	testkit.Must(t, l.PublishStatus(ctx, slipway.ServerStatus{}, Report{}))

	testkit.Must(t, s.ForgetCluster(ctx))
	if err := l.CheckCurrent(ctx, 1); !errors.Is(err, ErrGenerationMismatch) {
		t.Errorf("CheckCurrent: %v", err)
	}
	if left := must(l.Mirror().State()); left.Cluster != nil || len(left.Roster) > 0 {
		t.Errorf("left: %+v", left)
	}
	if _, err := s.Report(ctx); !errors.Is(err, ErrNotFound) {
		t.Errorf("Report: %v", err)
	}
	testkit.Must(t, l.PublishStatus(ctx, slipway.ServerStatus{}, Report{}))
	must(s.Report(ctx))
	renewed := must(s.Identity(ctx))
	if renewed.ClusterID == identity.ClusterID || len(renewed.ClusterID) != len(identity.ClusterID) {
		t.Errorf("the cluster ID went from %q to %q", identity.ClusterID, renewed.ClusterID)
	}
	identity.ClusterID = renewed.ClusterID
	if renewed != identity || must(s.HostKey(ctx, "a")) != "key" || len(must(s.Records(ctx, 0))) != 1 {
		t.Error("too much was forgotten")
	}
	if generation, _, err := s.PutCluster(ctx, named("a"), PutOptions{IfGeneration: new(int64(0))}); generation != 2 || err != nil {
		t.Errorf("the next cluster: generation %d, %v", generation, err)
	}
}

func TestForgetClusterMakesNoIdentity(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	put(ctx, t, s, named("a"))
	testkit.Must(t, s.ForgetCluster(ctx))
	if identity, err := s.Identity(ctx); !errors.Is(err, ErrNotFound) {
		t.Errorf("Identity: %+v, %v", identity, err)
	}
}

func TestStoreOfCKE(t *testing.T) {
	text, err := os.ReadFile("../../../shared/inputs/cke-store/keys.json")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the dump of CKE's store is absent")
	}
	testkit.Must(t, err)
	var keys map[string]string
	testkit.Must(t, json.Unmarshal(text, &keys))
	ctx, s := testContext(t), open(t, external(t))
	for key, value := range keys {
		must(s.client.Put(ctx, key, value))
	}

	if got := must(s.ReadState(ctx)); got.Cluster.Name != "lab" || got.Generation != 1 || len(got.Cluster.ControlPlanes()) != 3 {
		t.Errorf("read %+v", got)
	}
	if c := must(s.GetConstraints(ctx)); c.ControlPlaneCount != 3 || c.MaximumUnreachableNodesForReboot != 2 {
		t.Errorf("constraints: %+v", c)
	}
	records := must(s.Records(ctx, 0))
	for _, r := range records {
		if ours, theirs := string(must(json.Marshal(r))), keys[numbered("/cke/records/", r.ID)]; ours != theirs {
			t.Errorf("a record reads as %s, from %s", ours, theirs)
		}
	}
	l := must(s.TryCampaign(ctx, "one", longTTL))
	var next slipway.Record
	testkit.Must(t, l.BeginRecord(ctx, &next))
	if len(records) != 33 || next.ID != 34 {
		t.Errorf("%d records, then ID %d", len(records), next.ID)
	}
	if _, err := l.HasKeys(ctx); !errors.Is(err, ErrForeignKeys) {
		t.Errorf("HasKeys: %v", err)
	}
	testkit.Must(t, s.ForgetCluster(ctx))
	if count(ctx, s, caPrefix) != 6 || count(ctx, s, serviceAccountPrefix) == 0 {
		t.Error("CKE's keys were deleted")
	}
}
