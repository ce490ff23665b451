package state

import (
	"time"

	"github.com/slipway-k8s/slipway"
)

const (
	backupPrefix     = Prefix + "backups/"
	backupFailureKey = Prefix + "backup-failure"
)

// BackupKind says why a backup was taken.
type BackupKind string

// The kinds of backup.
const (
	ScheduledBackup BackupKind = "scheduled"
	ManualBackup    BackupKind = "manual"
	UpgradeBackup   BackupKind = "upgrade"
)

// BackupFailure is the last of the scheduled backups that have failed in a row.
type BackupFailure struct {
	// Time is when it began.
	Time  time.Time `json:"time"`
	Error string    `json:"error"`
	Count int       `json:"count"`
	// Generation is that of the cluster file at the time.
	Generation int64 `json:"generation"`
}

// PutBackup records the newest backup of a kind, and that backups work again. Besides leaders, `ckecli backup now` does so.
func PutBackup(kind BackupKind, b slipway.TakenBackup) []Change {
	return []Change{put(backupPrefix+string(kind), b), {Key: backupFailureKey}}
}

// PutBackupFailure records a failure.
func PutBackupFailure(f BackupFailure) Change { return put(backupFailureKey, f) }
