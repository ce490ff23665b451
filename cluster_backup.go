package slipway

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/slipway-k8s/slipway/internal/defaults"
)

const leastBackupInterval = 10 * time.Second

// Backup says when the leader takes backups, and where they go. Exactly one of Folder and S3 is set.
type Backup struct {
	// Schedule is as in a CronJob, such as "30 2 * * *" or "@every 6h". It is in UTC unless it begins with CRON_TZ=.
	Schedule string `json:"schedule,omitempty"`
	// Keep is how many of each kind are kept: scheduled, manual, and from before an upgrade.
	Keep *int `json:"keep,omitempty"`
	// Folder is on the controller's host.
	Folder string    `json:"folder,omitempty"`
	S3     *BackupS3 `json:"s3,omitempty"`
}

// BackupS3 is a folder in a bucket.
type BackupS3 struct {
	// Endpoint is a URL without a path.
	Endpoint string `json:"endpoint"`
	Bucket   string `json:"bucket"`
	Prefix   string `json:"prefix,omitempty"`
	// Region is asked of the server if it is empty.
	Region string `json:"region,omitempty"`
	// CA holds PEM certificates to trust beside the host's own.
	CA string `json:"ca,omitempty"`
	// Credential names a login that `ckecli credential set` has stored: the access key ID and the secret key.
	Credential string `json:"credential"`
}

// Kept returns keep or its default. b may be nil.
func (b *Backup) Kept() int {
	if b == nil || b.Keep == nil {
		return defaults.BackupsKept
	}
	return *b.Keep
}

// After returns the first time in the schedule that is after t.
func (b *Backup) After(t time.Time) (time.Time, error) {
	text := strings.TrimSpace(cmp.Or(b.Schedule, defaults.BackupSchedule))
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") { // The parser would panic.
		return time.Time{}, errors.New("it has only a time zone")
	}
	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return time.Time{}, err
	}
	if every, ok := schedule.(cron.ConstantDelaySchedule); ok && every.Delay < leastBackupInterval {
		return time.Time{}, fmt.Errorf("its interval is under %s", leastBackupInterval)
	}
	next := schedule.Next(t.UTC())
	if next.IsZero() {
		return next, errors.New("it names a day that never comes")
	}
	return next, nil
}

// Location returns the folder's URL, with the bucket in its path and no slash at its end.
func (s BackupS3) Location() string {
	return strings.TrimSuffix(strings.TrimSuffix(s.Endpoint, "/")+"/"+s.Bucket+"/"+strings.Trim(s.Prefix, "/"), "/")
}

// BackupStatus says how backups fare.
type BackupStatus struct {
	// Last is the newest backup that was verified, of any kind.
	Last *TakenBackup `json:"last,omitempty"`
	// Scheduled means that the cluster file asks for backups. The next is due at once if Next is zero.
	Scheduled bool      `json:"scheduled"`
	Next      time.Time `json:"next,omitzero"`
	// WaitsFor, if set, holds up scheduled backups.
	WaitsFor string `json:"waits_for,omitempty"`
	// Failures counts the scheduled backups that have failed in a row, the last of them with Error.
	Failures int    `json:"failures,omitempty"`
	Error    string `json:"error,omitempty"`
}

// TakenBackup is a backup that has been read back and verified.
type TakenBackup struct {
	Time time.Time `json:"time"`
	// Place is a folder or a URL.
	Place string `json:"place"`
	Name  string `json:"name"`
	Size  int64  `json:"size"`
}

// Location returns the backup's path or URL.
func (t TakenBackup) Location() string { return t.Place + "/" + t.Name }
