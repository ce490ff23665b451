// Package backup decides when a scheduled backup is due, from the store alone, so that every leader agrees.
//
// A backup is no difference between the cluster and its file. It has no operation, and never holds up convergence.
package backup

import (
	"cmp"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	firstRetry, longestRetry = 15 * time.Second, 15 * time.Minute
	// A recorded time that is further ahead than this came from a wrong clock, and is not waited for.
	mostSkew = 10 * time.Minute
)

// Status is nil if no backup was asked for or taken.
func Status(v *plan.View) *slipway.BackupStatus {
	status := &slipway.BackupStatus{Scheduled: v.Cluster.Backup != nil}
	for _, taken := range v.State.Backups {
		if status.Last == nil || taken.Time.After(status.Last.Time) {
			status.Last = &taken
		}
	}
	if !status.Scheduled && status.Last == nil {
		return nil
	} else if !status.Scheduled {
		return status
	}
	status.Next, status.WaitsFor = next(v), obstacle(v)
	if failure := v.State.BackupFailure; failure != nil {
		status.Failures, status.Error = failure.Count, failure.Error
	}
	return status
}

// obstacle leaves out a sick etcd on purpose: a backup that cannot be had is a failure, and should be reported as one.
func obstacle(v *plan.View) string {
	switch {
	case v.State.Paused:
		// An imported store is paused, and may be a drill whose backups must not lie among those of the real one.
		return "`ckecli resume`"
	case v.State.Restoring() != nil:
		// A backup of what is being replaced could push out the one that is still wanted.
		return "the restore of etcd"
	case v.Management(nil, "") != slipway.Managed:
		return "management_state to be Managed"
	case !v.Built() || len(v.State.Backups) == 0 && v.State.BackupFailure == nil && !v.Seen.Kube.ControlPlaneReady:
		return "the control plane"
	}
	return ""
}

// next is the zero time for a backup that is due at once.
func next(v *plan.View) time.Time {
	config, horizon := v.Cluster.Backup, v.Now.Add(mostSkew)
	place := config.Folder
	if config.S3 != nil {
		place = config.S3.Location()
	}
	var due time.Time
	if last, taken := v.State.Backups[state.ScheduledBackup]; taken && last.Place == place && last.Time.Before(horizon) {
		due, _ = config.After(last.Time) // The schedule has been validated.
	}
	failure := v.State.BackupFailure
	if failure == nil || failure.Time.Before(due) || failure.Time.After(horizon) || mayBeMended(v, failure) {
		return due
	}
	retry := failure.Time.Add(min(firstRetry<<min(max(failure.Count-1, 0), 10), longestRetry))
	if regular, _ := config.After(failure.Time); regular.Before(retry) {
		return regular
	}
	return retry
}

// mayBeMended reports whether the cluster file or the keys of the bucket have changed since a failure.
func mayBeMended(v *plan.View, failure *state.BackupFailure) bool {
	s3 := cmp.Or(v.Cluster.Backup.S3, &slipway.BackupS3{})
	changed := v.State.Credentials[s3.Credential].ChangedAt
	return failure.Generation != v.State.Generation || changed.After(failure.Time) && changed.Before(v.Now)
}
