package cli

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/snapshot/snapshottest"
	"github.com/slipway-k8s/slipway/internal/state"
)

// askRestore records a restore whose data is said to be on cp1.
func askRestore(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 0)
	asLeader(ts, func(ctx context.Context, c *controller) {
		ts.Check(c.leadership.Swap(ctx, new(state.State).AskRestore(state.Restore{Revision: 1, Source: "a backup", Seed: "127.0.0.11"})))
	})
}

// mksnapshot FILE ours|foreign [KEY=VALUE]... writes a snapshot of etcd.
func mksnapshot(t *testing.T) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		needArguments(ts, negated, args, 2)
		puts := []snapshottest.Put{{Key: snapshot.ClusterIDKey, Value: args[1]}}
		if args[1] == "ours" {
			asLeader(ts, func(ctx context.Context, c *controller) {
				identity, err := c.store.Identity(ctx)
				ts.Check(err)
				puts[0].Value = identity.ClusterID
			})
		}
		for _, put := range args[2:] {
			key, value, _ := strings.Cut(put, "=")
			puts = append(puts, snapshottest.Put{Key: key, Value: value})
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(ts.ReadFile(snapshottest.Write(t, puts...))), 0o600))
	}
}
