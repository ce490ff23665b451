package server

import (
	"context"
	"path/filepath"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/backup"
	"github.com/slipway-k8s/slipway/internal/etcdclient"
)

const defaultKeep = 7

// backups takes those of one cluster.
type backups struct {
	Options
	cluster *slipway.Cluster
	etcd    *etcdclient.Client
}

func (b backups) BeforeUpgrade(ctx context.Context) (string, error) {
	identity, err := b.Store.Identity(ctx)
	if err != nil {
		return "", err
	}
	key, err := b.Authority.BackupKey(ctx)
	if err != nil {
		return "", err
	}
	place := backup.Folder(filepath.Join(b.StateDir, "backups"))
	item, err := backup.Take(ctx, backup.Source{
		Cluster: b.cluster.Name, ClusterID: identity.ClusterID, Vault: b.Authority.InVault(ctx), Key: key,
		SaveSnapshot: b.etcd.SaveSnapshot, Export: b.Store.ExportForBackup, WorkDir: filepath.Join(b.StateDir, "backup-work"),
	}, backup.Upgrade, place)
	if err != nil {
		return "", err
	}
	_, err = backup.Prune(ctx, place, item, defaultKeep)
	return place.String() + "/" + item.Name, err
}
