package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// The script commands in this file write to the store what a controller would.

// patience only keeps a broken test from hanging.
const patience = 2 * time.Minute

type controllerKey struct{}

// controller leads between the commands lead and resign. It runs no operation.
type controller struct {
	store      *store.Store
	leadership *store.Leadership
}

func (c *controller) take(ts *testscript.TestScript, name string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var err error
	c.store, err = store.Open(ctx, config.Config{StateDir: ts.Getenv("CKE_STATE_DIR"), Prefix: config.DefaultPrefix})
	ts.Check(err)
	ts.Defer(c.release)
	c.leadership, err = c.store.Campaign(ctx, name, time.Hour)
	ts.Check(err)
}

func (c *controller) release() {
	if c.store != nil {
		_ = c.store.Close()
	}
	*c = controller{}
}

// asLeader leads for the length of do, unless the script leads already.
func asLeader(ts *testscript.TestScript, do func(context.Context, *controller)) {
	c := ts.Value(controllerKey{}).(*controller)
	if c.store == nil {
		c.take(ts, "script")
		defer c.release()
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	do(ctx, c)
}

// lead NAME wins the election.
func lead(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	ts.Value(controllerKey{}).(*controller).take(ts, args[0])
}

// resign ends lead.
func resign(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 0)
	ts.Value(controllerKey{}).(*controller).release()
}

// built records that the stored cluster has its keys, its etcd and all its nodes.
func built(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 0)
	asLeader(ts, func(ctx context.Context, c *controller) {
		authority, err := pki.Open(ctx, c.store, filepath.Join(ts.Getenv("CKE_STATE_DIR"), "cke.key"))
		ts.Check(err)
		ts.Check(authority.For(c.leadership).Create(ctx))
		stored, err := c.store.GetCluster(ctx)
		ts.Check(err)
		etcd := state.Bootstrap{Volume: stored.Cluster.Options.Etcd.VolumeName, Done: true}
		var changes []state.Change
		for _, n := range stored.Cluster.Nodes {
			changes = append(changes, state.PutMember(state.Member{Address: n.Address, Hostname: n.Hostname, User: n.User, ControlPlane: n.ControlPlane}))
			if n.ControlPlane {
				etcd.Members = append(etcd.Members, n.Address)
			}
		}
		ts.Check(c.leadership.Record(ctx, append(changes, state.PutBootstrap(etcd))...))
	})
}

// running VERSION records that the cluster runs that release of Kubernetes.
func running(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	versions, err := release.For(args[0])
	ts.Check(err)
	asLeader(ts, func(ctx context.Context, c *controller) {
		ts.Check(c.leadership.Record(ctx, state.PutSettings(state.Settings{Generation: 1, Versions: versions})))
	})
}

// publish FILE makes the JSON in FILE the leader's status.
func publish(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	var report store.Report
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &report.Status))
	line := slipway.ServerStatus{Phase: report.Status.Phase, Timestamp: time.Date(2030, 1, 2, 3, 4, 5, 678e6, time.UTC)}
	asLeader(ts, func(ctx context.Context, c *controller) { ts.Check(c.leadership.PublishStatus(ctx, line, report)) })
}

// record OPERATION [ERROR] adds a finished operation to the history.
func record(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	at := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	r := &slipway.Record{
		Status: slipway.RecordCompleted, Operation: args[0], Command: slipway.Command{Name: "start", Target: "kubelet"},
		Targets: []string{"127.0.0.11"}, StartAt: at, EndAt: at.Add(time.Second),
	}
	if len(args) > 1 {
		r.Status, r.Error = slipway.RecordCancelled, args[1]
	}
	asLeader(ts, func(ctx context.Context, c *controller) { ts.Check(c.leadership.BeginRecord(ctx, r)) })
}

// halt ADDRESS records a failed rollout of the kubelet there.
func halt(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	attempt := state.Attempt{Slot: state.Slot{Service: service.Kubelet, Address: args[0]}, Target: 1, ClusterGeneration: 1, Error: "it exited"}
	asLeader(ts, func(ctx context.Context, c *controller) {
		ts.Check(c.leadership.Record(ctx, state.PutAttempt(attempt)))
	})
}

// await PATTERN FILE waits until a program in the background has written PATTERN.
func await(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 2)
	pattern, err := regexp.Compile(args[0])
	ts.Check(err)
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		text, _ := os.ReadFile(ts.MkAbs(args[1])) // It may not exist yet.
		if pattern.Match(text) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("no %s in:\n%s", args[0], text)
		}
	}
}

// backdate FILE makes an export 25 hours older.
func backdate(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	exported, err := storefile.Read(strings.NewReader(ts.ReadFile(args[0])))
	ts.Check(err)
	exported.Time = exported.Time.Add(-25 * time.Hour)
	var text bytes.Buffer
	ts.Check(storefile.Write(&text, exported))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), text.Bytes(), 0o600))
}
