package server

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	// backupRest keeps a store that takes no record from causing one backup after another.
	backupRest = 5 * time.Second
	// maxBackupError bounds what a server that is no S3 can put in the store.
	maxBackupError = 1 << 10
)

// backupRunner lets one scheduled backup run at a time, beside the loop.
type backupRunner struct {
	// busy is the loop's own, and ended the backup's word to it.
	busy  bool
	ended atomic.Bool
}

// collect must come before a pass reads the store, so that the pass sees what an ended backup has recorded.
func (r *backupRunner) collect() {
	if r.ended.Swap(false) {
		r.busy = false
	}
}

func (c *controller) backupsOf(st *state.State) backups {
	return backups{Options: c.Options, cluster: st.Cluster, etcd: c.links.etcd, record: c.leader.Record}
}

// followBackups starts a backup if one is due, and returns how long the loop may sleep for their sake.
func (c *controller) followBackups(ctx context.Context, st *state.State, status *slipway.BackupStatus) time.Duration {
	if status == nil || !status.Scheduled || status.WaitsFor != "" || c.backup.busy {
		return c.Interval
	}
	if left := time.Until(status.Next); left > 0 {
		return min(left, c.Interval)
	}
	c.backup.busy = true
	b := c.backupsOf(st)
	c.operations.Go(func() {
		b.takeScheduled(ctx, state.BackupFailure{Time: time.Now().UTC(), Count: status.Failures + 1, Generation: st.Generation})
		_ = wait.Sleep(ctx, backupRest)
		c.backup.ended.Store(true)
		c.poke()
	})
	return c.Interval
}

// takeScheduled completes and records the failure, if it comes to that.
func (b backups) takeScheduled(ctx context.Context, failure state.BackupFailure) {
	// A new leader has yet to reach the members.
	patience, cancel := context.WithTimeout(ctx, inspectPatience)
	defer cancel()
	for !b.etcd.Latest().Healthy && patience.Err() == nil {
		_ = wait.Sleep(patience, 200*time.Millisecond)
	}
	taken, removed, err := b.take(ctx, state.ScheduledBackup)
	switch {
	case err == nil:
		b.Log.Info("took a backup", "location", taken.Location(), "bytes", taken.Size, "removed", removed)
	case ctx.Err() != nil:
		b.Log.Info("left a backup to the next leader")
	default:
		b.Log.Error("the backup failed", "error", err)
		if failure.Error = err.Error(); len(failure.Error) > maxBackupError {
			failure.Error = failure.Error[:maxBackupError]
		}
		if err := b.record(ctx, state.PutBackupFailure(failure)); err != nil {
			b.Log.Error("the backup's failure could not be recorded", "error", err)
		}
	}
}
