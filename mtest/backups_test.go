//go:build mtest

package mtest

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/backup"
	"github.com/slipway-k8s/slipway/internal/backup/s3test"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
)

func TestBackups(t *testing.T) {
	const daemonAddress = "127.0.0.1:10180"
	s := build(t, lab.Options{ControlPlanes: 1})
	s3 := s3test.Start(t, s.lab)
	_, err := s.api().Secrets("default").Create(s.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, metav1.CreateOptions{})
	s.must(err)
	running := s.invocations("*", "cp1")
	setKeys := func(s *scenario, secret string) {
		set := s.command("ckecli", "credential", "set", s3.Config.Credential, "--username", s3test.AccessKeyID)
		set.Stdin = strings.NewReader(secret)
		_, err := output(set)
		s.must(err)
	}
	wantMetric := func(s *scenario, line string) {
		client := http.Client{Transport: &http.Transport{DialContext: s.lab.DialContext, DisableKeepAlives: true}}
		s.eventually("the metric "+line, func() error {
			answer, err := client.Get("http://" + daemonAddress + "/metrics")
			if err != nil {
				return err
			}
			defer func() { _ = answer.Body.Close() }()
			text, _ := io.ReadAll(answer.Body)
			return unless(strings.Contains(string(text), "\n"+line), "it is not served")
		})
	}
	awaitAnother := func(s *scenario) *slipway.TakenBackup {
		before := s.status().Backup.Last
		return s.awaitStatus("another backup", func(status slipway.ClusterStatus) bool {
			return status.Backup.Last.Time.After(before.Time)
		}).Backup.Last
	}

	s.step("by hand, with no place and no leader", func(s *scenario) {
		path := strings.TrimSpace(s.run("ckecli", "backup", "now"))
		s.wantText(path, s.lab.Path(lab.StateDir))
		s.Log(s.run("ckecli", "backup", "verify"))
		s.run("ckecli", "backup", "get", path, s.lab.Path("snapshot"), "--only", "snapshot")
		info, err := snapshot.Verify(s.Context(), s.lab.Path("snapshot"))
		s.must(err)
		s.must(info.CheckOwner(strings.TrimSpace(s.on("cp1", "cat /var/lib/slipway/cluster-id")), ""))
		if info.ClusterID = ""; len(info.EncryptionKeys) != 1 || info.CheckOwner("", s.run("ckecli", "ca", "get", "kubernetes")) != nil {
			s.Errorf("the snapshot does not show the key for Secrets and the CA: %+v", info)
		}
	})

	leader := s.daemon("--http", daemonAddress)
	s.step("wrong keys show, and hold up nothing", func(s *scenario) {
		setKeys(s, "not-the-secret")
		s.file.Backup = &slipway.Backup{Schedule: "@every 10s", Keep: new(2), S3: &s3.Config}
		s.apply()
		status := s.awaitStatus("the failure", func(status slipway.ClusterStatus) bool {
			return condition(status, slipway.ConditionFailing).Reason == "BackupFailed"
		})
		s.wantText(status.Backup.Error, "refuses the keys")
		s.apply()
		s.Log(s.run("ckecli", "status", "-o", "table"))
		s.wantText(s.refused("ckecli", "backup", "now"), "refuses the keys")
		setKeys(s, s3test.SecretKey)
		s.awaitStatus("a backup in the bucket", func(status slipway.ClusterStatus) bool {
			return status.Backup.Failures == 0 && status.Backup.Last.Place == s3.Config.Location()
		})
		wantMetric(s, "cke_backup_failures 0")
		wantMetric(s, "cke_backup_last_success_timestamp_seconds 1.")
	})

	var manual string
	s.step("the next leader goes on, and prunes", func(s *scenario) {
		manual = strings.TrimSpace(s.run("ckecli", "backup", "now"))
		first := awaitAnother(s)
		s.signal(leader, syscall.SIGKILL)
		s.awaitExit(leader)
		s.wantText(leader.log(), "the backup failed", "took a backup")
		if strings.Contains(leader.log(), s3test.SecretKey) {
			s.Error("the secret key is in the log")
		}
		s.daemon() // It ends with this step.
		awaitAnother(s)
		awaitAnother(s)
		s.eventually("two scheduled backups and the manual one", func() error {
			var items []backup.Item
			s.must(json.Unmarshal([]byte(s.run("ckecli", "backup", "list", "-o", "json")), &items))
			return unless(len(items) == 3 && items[0].Kind == state.ManualBackup && items[1].Time.After(first.Time), "%+v", items)
		})
		s.wantRestarted(running, s.invocations("*", "cp1"))
	})

	s.step("without the state folder", func(s *scenario) {
		lost := s.lab.Path("lost")
		s.must(os.Rename(s.lab.Path(lab.StateDir), lost))
		s.env = []string{"AWS_ACCESS_KEY_ID=" + s3test.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + s3test.SecretKey}
		inBucket := func(args ...string) string {
			from := []string{"--from", "s3://" + s3.Config.Bucket + "/" + s3.Config.Prefix, "--endpoint", s3.Config.Endpoint, "--cacert", s3.CAFile}
			return s.run("ckecli", slices.Concat([]string{"backup"}, args, from)...)
		}
		s.wantText(inBucket("list"), strings.TrimPrefix(manual, s3.Config.Location()+"/"))
		s.wantText(inBucket("verify", "--key", lost+"/cke.key"), "scheduled")
		inBucket("get", "latest", s.lab.Path("latest.backup"))
		s.run("ckecli", "backup", "get", s.lab.Path("latest.backup"), s.lab.Path("latest.store"), "--only", "store", "--key", lost+"/cke.key")
		s.must(os.MkdirAll(s.lab.Path(lab.StateDir), 0o700))
		s.must(os.Link(lost+"/cke.key", s.lab.Path(lab.StateDir)+"/cke.key"))
		s.run("ckecli", "store", "import", s.lab.Path("latest.store"))
		s.run("ckecli", "resume")
		s.apply()
		s.wantRestarted(running, s.invocations("*", "cp1"))
	})
}
