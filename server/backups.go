package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/backup"
	"github.com/slipway-k8s/slipway/internal/etcdclient"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// ErrNotPruned comes with a backup that is good all the same.
var ErrNotPruned = errors.New("the backup is good, but older ones could not be removed")

// BackupPlace is where a cluster's backups go: the place in its file, or else a folder in the state folder.
func BackupPlace(ctx context.Context, o Options, c *slipway.Cluster) (backup.Place, error) {
	switch {
	case c.Backup == nil:
		dir, err := filepath.Abs(filepath.Join(o.StateDir, "backups"))
		return backup.Folder(dir), err
	case c.Backup.S3 == nil:
		return backup.Folder(c.Backup.Folder), nil
	}
	sealed, err := o.Authority.Secret(ctx, service.CredentialSecret(c.Backup.S3.Credential))
	if err != nil {
		return nil, err
	}
	var login service.Login
	if json.Unmarshal(sealed, &login) != nil {
		return nil, fmt.Errorf("the credential %s is damaged; store it again with `ckecli credential set`", c.Backup.S3.Credential)
	}
	return backup.Bucket(*c.Backup.S3, login.Username, login.Password)
}

// TakeBackup takes a manual backup, and needs no leader. It returns the names of those that made room for it.
func TakeBackup(ctx context.Context, o Options, c *slipway.Cluster, etcd *etcdclient.Client) (slipway.TakenBackup, []string, error) {
	return backups{Options: o, cluster: c, etcd: etcd, record: o.Store.RecordBackup}.take(ctx, state.ManualBackup)
}

// backups takes those of one cluster.
type backups struct {
	Options
	cluster *slipway.Cluster
	etcd    *etcdclient.Client
	record  func(context.Context, ...state.Change) error
}

func (b backups) BeforeUpgrade(ctx context.Context) (string, error) {
	taken, _, err := b.take(ctx, state.UpgradeBackup)
	if errors.Is(err, ErrNotPruned) {
		b.Log.Warn("the upgrade goes on", "error", err)
	} else if err != nil {
		return "", err
	}
	return taken.Location(), nil
}

func (b backups) take(ctx context.Context, kind state.BackupKind) (taken slipway.TakenBackup, removed []string, err error) {
	identity, err := b.Store.Identity(ctx)
	if err != nil {
		return taken, nil, err
	}
	key, err := b.Authority.BackupKey(ctx)
	if err != nil {
		return taken, nil, err
	}
	place, err := BackupPlace(ctx, b.Options, b.cluster)
	if err != nil {
		return taken, nil, err
	}
	item, err := backup.Take(ctx, backup.Source{
		Cluster: b.cluster.Name, ClusterID: identity.ClusterID, Epoch: identity.Epoch, Vault: b.Authority.InVault(ctx), Key: key,
		SaveSnapshot: b.etcd.SaveSnapshot, Export: b.Store.ExportForBackup, WorkDir: filepath.Join(b.StateDir, "backup-work"),
	}, kind, place)
	if err != nil {
		return taken, nil, err
	}
	taken = slipway.TakenBackup{Time: item.Time, Place: place.String(), Name: item.Name, Size: item.Size}
	// This comes first, since it stops a deposed leader.
	if err := b.record(ctx, state.PutBackup(kind, taken)...); err != nil {
		return taken, nil, fmt.Errorf("record the backup %s: %w", taken.Location(), err)
	}
	if removed, err = backup.Prune(ctx, place, item, b.cluster.Backup.Kept()); err != nil {
		err = fmt.Errorf("%w: %w", ErrNotPruned, err)
	}
	return taken, removed, err
}
