package cli

import (
	"context"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/slipway-k8s/slipway/internal/backup"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/snapshot/snapshottest"
	"github.com/slipway-k8s/slipway/internal/state"
)

// backedup FOLDER [CLUSTER_ID] puts a backup of the store there, with a small snapshot of that cluster, and sets $BACKUP to its name.
func backedUp(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	asLeader(ts, func(ctx context.Context, c *controller) {
		authority, err := pki.Open(ctx, c.store, filepath.Join(ts.Getenv("CKE_STATE_DIR"), "cke.key"))
		ts.Check(err)
		key, err := authority.BackupKey(ctx)
		ts.Check(err)
		identity, err := c.store.Identity(ctx)
		ts.Check(err)
		item, err := backup.Take(ctx, backup.Source{
			Cluster: "demo", ClusterID: identity.ClusterID, Vault: authority.InVault(ctx), Key: key,
			WorkDir: ts.MkAbs("backup-work"), Export: c.store.ExportForBackup,
			SaveSnapshot: func(_ context.Context, path string) error {
				puts := []snapshottest.Put{{Key: "a", Value: "a plain ConfigMap"}}
				for _, id := range args[1:] {
					puts = append(puts, snapshottest.Put{Key: snapshot.ClusterIDKey, Value: id})
				}
				return snapshottest.Save(path, puts...)
			},
		}, state.ManualBackup, backup.Folder(ts.MkAbs(args[0])))
		ts.Check(err)
		ts.Setenv("BACKUP", item.Name)
	})
}
