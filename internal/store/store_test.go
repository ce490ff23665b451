package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestNewerFormatIsRefused(t *testing.T) {
	ctx, cfg := testContext(t), embedded(t)
	s := open(t, cfg)
	must(s.kv.Put(ctx, formatKey, "3"))
	_, err := Open(ctx, cfg)
	testkit.WantError(t, err, "use a newer Slipway")
	_, err = s.Campaign(ctx, "one", longTTL)
	testkit.WantError(t, err, "use a newer Slipway")
}

func TestFormatFollowsTheImageKeys(t *testing.T) {
	ctx, cfg := testContext(t), embedded(t)
	s, pulling := open(t, cfg), &slipway.Cluster{ImagePullSpec: "registry.example/slipway"}
	wantAfter := func(c *slipway.Cluster, want string) {
		t.Helper()
		put(ctx, t, s, c)
		if got := string(must(s.get(ctx, formatKey)).Kvs[0].Value); got != want {
			t.Errorf("the format is %s, want %s", got, want)
		}
	}
	wantAfter(pulling, "2")
	must(open(t, cfg).GetCluster(ctx))
	wantAfter(named("a"), "1")
	wantAfter(pulling, "2")
	must(s.kv.Put(ctx, formatKey, "3"))
	wantAfter(named("a"), "3")
}

func TestLongPathAndModes(t *testing.T) {
	cfg := config.Config{StateDir: filepath.Join(t.TempDir(), strings.Repeat("long name %", 20))}
	ctx, first, second := testContext(t), open(t, cfg), open(t, cfg)
	if mode := must(os.Stat(first.host.path(socketName))).Mode().Perm(); mode != 0o600 {
		t.Errorf("the socket's mode is %o", mode)
	}
	put(ctx, t, first, named("a"))
	testkit.Must(t, first.Close())
	if _, err := first.GetCluster(ctx); !errors.Is(err, ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	must(second.GetCluster(ctx))
}

func TestDamagedDatabaseIsAnError(t *testing.T) {
	ctx, cfg := testContext(t), embedded(t)
	s := open(t, cfg)
	testkit.Must(t, s.Close())
	testkit.Must(t, os.WriteFile(s.host.path("etcd/member/snap/db"), []byte(noise(1000)), 0o600))
	_, err := Open(ctx, cfg)
	testkit.WantError(t, err, "restore the folder from a backup")
}

func TestExternalLoginAndOutage(t *testing.T) {
	cfg, stop := stoppableExternal(t)
	ctx, admin := testContext(t), open(t, cfg)
	must(admin.client.UserAdd(ctx, "root", "right"))
	must(admin.client.UserGrantRole(ctx, "root", "root"))
	must(admin.client.AuthEnable(ctx))

	cfg.Username, cfg.Password = "root", "mistaken"
	_, err := Open(ctx, cfg)
	testkit.WantError(t, err, "authentication failed")
	cfg.Password = "right"
	s := open(t, cfg)
	put(ctx, t, s, named("a"))
	testkit.Must(t, s.Health(ctx))
	testkit.Must(t, s.Close())

	stop()
	_, err = Open(ctx, config.Config{Endpoints: cfg.Endpoints, Timeout: 50 * time.Millisecond})
	testkit.WantError(t, err, cfg.Endpoints[0]+" did not answer within 50ms")
}

func TestHostKeys(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	if _, err := s.HostKey(ctx, "a"); !errors.Is(err, ErrNotFound) {
		t.Errorf("unknown host: %v", err)
	}
	must(s.PinHostKey(ctx, "a", "first"))
	if pinned := must(s.PinHostKey(ctx, "a", "second")); pinned != "first" {
		t.Errorf("pinned %q", pinned)
	}
	must(s.PinHostKey(ctx, "b", "old"))
	must(s.PinHostKey(ctx, "c", "old"))
	testkit.Must(t, s.ReplaceHostKey(ctx, "b", "new"))
	testkit.Must(t, s.ReplaceHostKey(ctx, "c", ""))
	if diff := cmp.Diff(map[string]string{"a": "first", "b": "new"}, must(s.HostKeys(ctx))); diff != "" {
		t.Error(diff)
	}
}

func TestElectionIsSharedWithCKE(t *testing.T) {
	ctx, s := testContext(t), open(t, external(t))
	session := must(concurrency.NewSession(s.client))
	defer func() { _ = session.Close() }()
	cke := concurrency.NewElection(session, "/cke/leader/")
	testkit.Must(t, cke.Campaign(ctx, "cke"))
	if _, err := s.TryCampaign(ctx, "slipway", longTTL); !errors.Is(err, ErrNotLeader) || must(s.Leader(ctx)) != "cke" {
		t.Fatalf("beside CKE: %v", err)
	}
	testkit.Must(t, cke.Resign(ctx))
	must(s.TryCampaign(ctx, "slipway", longTTL))
	if leader := must(cke.Leader(ctx)).Kvs[0]; string(leader.Value) != "slipway" || !strings.HasPrefix(string(leader.Key), "/cke/leader//") {
		t.Errorf("CKE sees %s", leader)
	}
}
