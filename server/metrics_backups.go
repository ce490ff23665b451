package server

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/slipway-k8s/slipway"
)

var (
	backupTimeMetric     = gauge("cke_backup_last_success_timestamp_seconds", "Unix time of the last backup that was verified, or 0.")
	backupSizeMetric     = gauge("cke_backup_last_size_bytes", "Size of the last backup that was verified, or 0.")
	backupFailuresMetric = gauge("cke_backup_failures", "Scheduled backups that have failed in a row.")
)

// collectBackups is silent without a schedule, or the backup of one upgrade would grow old and raise an alert.
func collectBackups(out chan<- prometheus.Metric, status *slipway.BackupStatus) {
	if status == nil || !status.Scheduled {
		return
	}
	var at, size int64
	if status.Last != nil {
		at, size = status.Last.Time.Unix(), status.Last.Size
	}
	out <- numberMetric(backupTimeMetric, at)
	out <- numberMetric(backupSizeMetric, size)
	out <- numberMetric(backupFailuresMetric, status.Failures)
}
