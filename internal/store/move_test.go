package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func mover(t *testing.T, cfg config.Config) *Mover {
	m := must(OpenMover(testContext(t), cfg))
	t.Cleanup(func() { testkit.Must(t, m.Close()) })
	return m
}

func under(cfg config.Config, prefix string) config.Config {
	cfg.Prefix = prefix
	return cfg
}

func putRaw(ctx context.Context, s *Store, key, value string) int64 {
	return must(s.txn(ctx, nil, clientv3.OpPut(key, value))).Header.Revision
}

func wantOutOfUse(t *testing.T, err error, phrase string) {
	t.Helper()
	if !errors.Is(err, ErrOutOfUse) || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("want a refusal with %q, got %v", phrase, err)
	}
}

func TestMoveThereAndBack(t *testing.T) {
	ctx, home, away := testContext(t), embedded(t), external(t)
	s := open(t, home)
	must(s.CreateIdentity(ctx, "key"))
	put(ctx, t, s, named("first"))
	put(ctx, t, s, largeCluster())
	var many []clientv3.Op
	for i := range 3 * pageSize {
		many = append(many, clientv3.OpPut(fmt.Sprint("later/", i), strings.Repeat("x", 8<<10)))
	}
	for batch := range slices.Chunk(many, maxBatch) {
		must(s.txn(ctx, nil, batch...))
	}
	first := must(s.Campaign(ctx, "old", longTTL))
	must(s.txn(ctx, nil, clientv3.OpPut(statusKey, "{}", clientv3.WithLease(first.lease))))

	must(mover(t, home).Retire(ctx, Retirement{Destination: "away"}))
	receive(ctx, t, first.Done())
	wantOutOfUse(t, s.SetPaused(ctx, true), "away")
	exported := must(mover(t, home).Export(ctx))

	neighbour := open(t, under(away, "/cke0"))
	put(ctx, t, neighbour, named("neighbour"))
	testkit.Must(t, mover(t, away).Import(ctx, exported, ImportOptions{}))
	testkit.WantError(t, mover(t, away).Import(ctx, exported, ImportOptions{}), "in use")
	there := open(t, away)
	if origin := must(there.Identity(ctx)).Origin; origin != (Origin{Epoch: firstEpoch, Revision: exported.Revision}) {
		t.Errorf("the origin is %+v", origin)
	}
	if diff := cmp.Diff(must(s.get(ctx, "later/", clientv3.WithPrefix())).Count, must(there.get(ctx, "later/", clientv3.WithPrefix())).Count); diff != "" {
		t.Fatal(diff)
	}
	if current := must(there.GetCluster(ctx)); current.Generation != 2 || len(current.Cluster.Nodes) != 5000 || must(neighbour.GetCluster(ctx)).Generation != 1 {
		t.Fatalf("generation %d has %d nodes", current.Generation, len(current.Cluster.Nodes))
	}
	if _, err := there.getOne(ctx, statusKey); !errors.Is(err, ErrNotFound) {
		t.Fatalf("a leased key was copied: %v", err)
	}
	second := must(there.Campaign(ctx, "new", longTTL))
	standby := make(chan error)
	go func() { _, err := there.Campaign(ctx, "standby", longTTL); standby <- err }()
	put(ctx, t, there, named("third"))

	twin := under(away, "/twin/")
	testkit.Must(t, mover(t, twin).Import(ctx, exported, ImportOptions{}))
	third := must(open(t, twin).Campaign(ctx, "twin", longTTL))

	must(mover(t, away).Retire(ctx, Retirement{Destination: "home"}))
	wantOutOfUse(t, receive(ctx, t, standby), "home")
	testkit.Must(t, mover(t, home).Import(ctx, must(mover(t, away).Export(ctx)), ImportOptions{}))
	if history := must(s.ClusterHistory(ctx)); len(history) != 3 || history[0].Cluster.Name != "third" {
		t.Fatalf("the history has %d generations", len(history))
	}
	fourth := must(s.Campaign(ctx, "home", longTTL))
	testkit.Must(t, mover(t, away).Unretire(ctx, fourth.Token().Epoch+1e9))
	terms := []*Leadership{first, second, third, fourth, must(there.Campaign(ctx, "undone", longTTL))}
	for i := 1; i < len(terms); i++ {
		if earlier, later := terms[i-1].Token(), terms[i].Token(); later.Epoch <= earlier.Epoch {
			t.Errorf("term %d has %v after %v", i, later, earlier)
		}
	}
}

func TestRetiredStoreTakesOnlyItsSuccessor(t *testing.T) {
	ctx, etcd := testContext(t), external(t)
	// With Vault, all stores have the same empty fingerprint.
	fill := func(prefix string, led bool) *Mover {
		s := open(t, under(etcd, prefix))
		if led {
			must(s.CreateIdentity(ctx, ""))
		}
		put(ctx, t, s, named("demo"))
		return mover(t, under(etcd, prefix))
	}
	retire := func(m *Mover) *storefile.Copy {
		must(m.Retire(ctx, Retirement{}))
		return must(m.Export(ctx))
	}
	a := fill("/a/", true)
	backup := must(a.Export(ctx))
	first := retire(a)
	testkit.WantError(t, a.Import(ctx, backup, ImportOptions{}), "newer than the export")
	testkit.Must(t, a.Import(ctx, first, ImportOptions{}))
	second := retire(a)
	testkit.WantError(t, a.Import(ctx, first, ImportOptions{Replace: true}), "newer than the export")
	other := retire(fill("/b/", true))
	testkit.WantError(t, a.Import(ctx, other, ImportOptions{}), "--replace")
	if diff := cmp.Diff(second.Entries, must(a.Export(ctx)).Entries); diff != "" {
		t.Fatal(diff)
	}
	testkit.Must(t, a.Import(ctx, other, ImportOptions{Replace: true}))

	neverLed := fill("/c/", false)
	retire(neverLed)
	testkit.WantError(t, neverLed.Import(ctx, retire(fill("/d/", false)), ImportOptions{}), "--replace")
}

func TestHalfAnImportIsOutOfUse(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, cfg config.Config) {
		s, m := open(t, cfg), mover(t, cfg)
		idle := must(s.Campaign(ctx, "idle", longTTL))
		// etcd refuses the second value, after it has taken the first.
		broken := &storefile.Copy{Entries: []storefile.Entry{{Key: []byte("a")}, {Key: []byte("b"), Value: make([]byte, 3<<20)}}}
		testkit.WantError(t, m.Import(ctx, broken, ImportOptions{}), "out of use until")
		receive(ctx, t, idle.Done())
		_, err := Open(ctx, cfg)
		wantOutOfUse(t, err, "has not finished")
		_, err = m.Export(ctx)
		wantOutOfUse(t, err, "has not finished")
		testkit.WantError(t, m.Unretire(ctx, 0), "not retired")

		newer := &storefile.Copy{Entries: []storefile.Entry{{Key: []byte(formatKey), Value: []byte("3")}}}
		testkit.WantError(t, m.Import(ctx, newer, ImportOptions{}), "newer Slipway")
		testkit.Must(t, m.Import(ctx, &storefile.Copy{Entries: []storefile.Entry{{Key: []byte("c")}}}, ImportOptions{}))
		if entries := must(m.Export(ctx)).Entries; len(entries) != 1 || string(entries[0].Key) != "c" {
			t.Fatalf("the store holds %v", entries)
		}
	})
}

func TestImportKeepsWhatRevisionsMean(t *testing.T) {
	ctx, etcd := testContext(t), external(t)
	for own := range 2 {
		for byCKE := range 4 {
			from, to := under(etcd, fmt.Sprint("/from", own, byCKE, "/")), under(etcd, fmt.Sprint("/to", own, byCKE, "/"))
			s := open(t, from)
			for range own {
				put(ctx, t, s, named("ours"))
			}
			for range byCKE {
				putRaw(ctx, s, clusterKey, `{"name":"theirs"}`)
			}
			used := byCKE%2 == 0
			putRaw(ctx, s, generatedFromKey, strconv.FormatInt(putRaw(ctx, s, sabakanTemplateKey, "{}"), 10))
			if !used {
				putRaw(ctx, s, sabakanTemplateKey, "{}")
			}
			testkit.Must(t, mover(t, to).Import(ctx, must(mover(t, from).Export(ctx)), ImportOptions{}))
			moved := open(t, to)
			if diff := cmp.Diff(must(s.ClusterHistory(ctx)), must(moved.ClusterHistory(ctx))); diff != "" {
				t.Error(diff)
			}
			if generation := put(ctx, t, moved, named("next")); generation != int64(own+byCKE+1) {
				t.Errorf("after %d and %d writes comes generation %d", own, byCKE, generation)
			}
			noted, template := must(moved.getOne(ctx, generatedFromKey)), must(moved.getOne(ctx, sabakanTemplateKey))
			if (string(noted.Value) == strconv.FormatInt(template.ModRevision, 10)) != used {
				t.Errorf("used is %t, but %s is noted for revision %d", used, noted.Value, template.ModRevision)
			}
		}
	}
}
