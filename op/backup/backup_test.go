package backup

import (
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

func TestWhenTheNextIsDue(t *testing.T) {
	at := func(hour, minute, second int) time.Time {
		return time.Date(2030, 1, 1, hour, minute, second, 0, time.UTC)
	}
	const place = "https://s3.example/bucket"
	taken := func(st *state.State, kind state.BackupKind, when time.Time) {
		st.Backups[kind] = slipway.TakenBackup{Time: when, Place: place}
	}
	failed := func(st *state.State, count int) {
		st.BackupFailure = &state.BackupFailure{Time: at(11, 59, 0), Count: count}
	}
	for name, c := range map[string]struct {
		edit     func(*state.State)
		next     time.Time
		waitsFor string
	}{
		"one that was missed":      {edit: func(*state.State) {}, next: at(6, 0, 0)},
		"after the last":           {edit: func(st *state.State) { taken(st, state.ScheduledBackup, at(12, 0, 1)) }, next: at(18, 0, 0)},
		"a manual one moves none":  {edit: func(st *state.State) { taken(st, state.ManualBackup, at(12, 0, 1)) }, next: at(6, 0, 0)},
		"an interval":              {edit: func(st *state.State) { st.Cluster.Backup.Schedule = "@every 90m" }, next: at(1, 30, 1)},
		"a time zone":              {edit: func(st *state.State) { st.Cluster.Backup.Schedule = "CRON_TZ=Asia/Tokyo 0 23 * * *" }, next: at(14, 0, 0)},
		"a new place":              {edit: func(st *state.State) { st.Cluster.Backup.S3.Prefix = "new" }},
		"a clock that was ahead":   {edit: func(st *state.State) { taken(st, state.ScheduledBackup, at(23, 0, 0)) }},
		"a second failure":         {edit: func(st *state.State) { failed(st, 2) }, next: at(11, 59, 30)},
		"no later than scheduled":  {edit: func(st *state.State) { failed(st, 999) }, next: at(12, 0, 0)},
		"a failure and a new file": {edit: func(st *state.State) { failed(st, 2); st.Generation++ }, next: at(6, 0, 0)},
		"a failure and new keys": {edit: func(st *state.State) {
			failed(st, 2)
			st.Credentials = map[string]state.Credential{"s3": {ChangedAt: at(11, 59, 5)}}
		}, next: at(6, 0, 0)},
		"a failure to prune": {edit: func(st *state.State) { failed(st, 1); taken(st, state.ScheduledBackup, at(11, 59, 1)) }, next: at(12, 0, 0)},
		"paused":             {edit: func(st *state.State) { st.Paused = true }, next: at(6, 0, 0), waitsFor: "`ckecli resume`"},
		"a restore":          {edit: func(st *state.State) { st.Restore = &state.Restore{} }, next: at(6, 0, 0), waitsFor: "the restore of etcd"},
		"the very first":     {edit: func(st *state.State) { clear(st.Backups) }, waitsFor: "the control plane"},
	} {
		st := &state.State{
			Cluster:   &slipway.Cluster{Backup: &slipway.Backup{Schedule: "0 */6 * * *", S3: &slipway.BackupS3{Endpoint: "https://s3.example", Bucket: "bucket", Credential: "s3"}}},
			Bootstrap: &state.Bootstrap{Done: true}, Backups: map[state.BackupKind]slipway.TakenBackup{},
		}
		taken(st, state.ScheduledBackup, at(0, 0, 1))
		c.edit(st)
		got := Status(&plan.View{Input: plan.Input{State: st, Now: at(12, 0, 2)}, Cluster: st.Cluster})
		if !got.Next.Equal(c.next) || got.WaitsFor != c.waitsFor {
			t.Errorf("%s: got %+v, want %v and %q", name, got, c.next, c.waitsFor)
		}
	}
}
