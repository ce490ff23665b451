//go:build mtest

package mtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/snapshot/snapshottest"
)

func TestRestore(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3, Workers: 1})
	controlPlanes := []string{"cp1", "cp2", "cp3"}
	var data witnesses
	data.add(s)
	_, err := s.api().Secrets("default").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "old"}, StringData: map[string]string{"word": "hush"},
	}, metav1.CreateOptions{})
	s.must(err)
	backedUp := data
	s.run("ckecli", "etcd", "local-backup", "--dir", s.lab.Path("snapshots"))
	plain, backup := s.onlyFileIn("snapshots"), s.lab.Path("saved.backup")
	s.must(os.Rename(s.run("ckecli", "backup", "now"), backup))
	wantWhole := func(s *scenario) {
		s.Helper()
		s.wantMembers(controlPlanes...)
		data.check(s)
		for _, host := range controlPlanes {
			secret, err := s.apiOn(host).Secrets("default").Get(s.Context(), "old", metav1.GetOptions{})
			if err != nil || string(secret.Data["word"]) != "hush" {
				s.Fatalf("through %s the Secret is %v: %v", host, secret, err)
			}
		}
		s.wantNodesReady()
	}

	s.step("bad files touch nothing", func(s *scenario) {
		before := s.invocations("*", s.hosts()...)
		for file, complaint := range map[string]string{
			s.cutTo(plain, 0): "is empty", s.cutTo(plain, 100_000): "cut short", s.cutTo(backup, 10_000): "cut short",
			snapshottest.Write(s.T, snapshottest.Put{Key: snapshot.ClusterIDKey, Value: "another"}): "not of this cluster",
		} {
			s.wantText(s.refused("ckecli", "etcd", "restore", "--yes", file), complaint, "nothing was changed")
		}
		s.wantText(s.refused("ckecli", "etcd", "restore", plain), "DESTRUCTIVE", "--yes")
		s.wantText(s.refused("ckecli", "etcd", "recover", "--yes", "--from", "cp1"), "has a quorum")
		s.wantText(s.run("ckecli", "etcd", "status"), "leader", "has a quorum")
		s.wantRestarted(before, s.invocations("*", s.hosts()...))
		for _, host := range controlPlanes {
			s.on(host, "test $(ls -A /var/lib/slipway/volumes | wc -l) = 1")
		}
		s.run("ckecli", "plan", "--exit-code")
	})

	// The last step needs nothing of these two, and so runs even if they fail.
	t.Run("on the same machines", func(t *testing.T) {
		s := &scenario{T: t, lab: s.lab, file: s.file}
		var beforeRestore witnesses
		s.step("a snapshot from before a rotation, across a killed leader", func(s *scenario) {
			s.run("ckecli", "rotate", "encryption-key", "--yes")
			s.run("ckecli", "rotate", "finish", "--yes")
			data.add(s)
			beforeRestore = data
			kubelet, revision := s.mainPID("w1", "kubelet"), s.revision()

			restore := s.background("ckecli", "etcd", "restore", "--yes", plain)
			s.awaitLog(restore, "put the new etcd data in place")
			s.signal(restore, syscall.SIGKILL)
			s.awaitExit(restore)
			if migrating := condition(s.status(), slipway.ConditionMigrating); migrating.Reason != "EtcdRestore" {
				s.Errorf("in the middle of the restore, the status has %+v", migrating)
			}
			s.wantText(s.refused("ckecli", "etcd", "restore", "--abort"), "has begun to move data")
			s.figure("finishing the restore", func() {
				s.daemon()
				s.awaitConverged()
			})

			data = backedUp
			wantWhole(s)
			if now := s.revision(); now < revision+1e9 || s.mainPID("w1", "kubelet") == kubelet {
				s.Errorf("the revision went from %d to %d, and the kubelet was %s", revision, now, kubelet)
			}
			s.wantKept(1, controlPlanes...)
		})

		s.step("recover from the last member", func(s *scenario) {
			data.add(s)
			for _, host := range []string{"cp1", "cp3", "cp2"} {
				s.must(s.lab.Stop(s.Context(), host))
			}
			// Without a quorum, an etcd that starts answers no client.
			s.must(s.lab.Start(s.Context(), "cp2"))
			s.on("cp2", "systemctl is-system-running --wait || true")
			s.wantText(s.run("ckecli", "etcd", "status"), "newest data", "recover --from cp2")
			s.figure("recovering", func() {
				text, err := s.try("ckecli", "etcd", "recover", "--yes", "--from", "cp2")
				if err != nil {
					s.Fatalf("%v:\n%s", err, text)
				}
				s.wantText(text, "restored etcd from the data on cp2", "cp1 is left out")
			})

			// The two would make a quorum of the old etcd, and no controller runs to prevent it.
			log := fmt.Sprintf("journalctl -u cke-etcd --since @%d", time.Now().Unix())
			for _, host := range []string{"cp1", "cp3"} {
				s.must(s.lab.Start(s.Context(), host))
			}
			for _, host := range []string{"cp1", "cp3"} {
				s.eventually("the end of the old member on "+host, func() error {
					_, err := s.tryOn(host, "test $("+log+" | grep -c 'data-dir used by this member must be removed') -gt 2")
					return err
				})
			}
			for _, host := range []string{"cp1", "cp3"} {
				s.on(host, "! "+log+" | grep 'ready to serve client requests'")
			}
			s.wantText(s.run("ckecli", "etcd", "status"), "replaced", "has a quorum")
			s.apply()
			wantWhole(s)
			s.wantKept(2, controlPlanes...)
		})

		s.step("go back to before the first restore", func(s *scenario) {
			_, kept, _ := strings.Cut(s.on("cp3", "ls -A /var/lib/slipway/volumes | grep before- | head -1"), "before-")
			s.run("ckecli", "etcd", "recover", "--yes", "--from", "cp3", "--kept", kept)
			data = beforeRestore
			wantWhole(s)
			s.wantKept(3, controlPlanes...)
		})
	})

	s.step("all is lost but a backup and the key", func(s *scenario) {
		for _, host := range controlPlanes {
			s.must(s.lab.Wipe(s.Context(), host))
		}
		state, key := s.lab.Path(lab.StateDir), s.lab.Path("saved.key")
		s.must(os.Rename(filepath.Join(state, "cke.key"), key))
		s.must(os.RemoveAll(state))
		runtime := s.mainPID("w1", "containerd")
		s.wantText(s.refused("ckecli", "etcd", "restore", "--yes", backup), "--key")
		s.figure("from wiped control planes and no store", func() { s.run("ckecli", "etcd", "restore", "--yes", backup, "--key", key) })
		data = backedUp
		wantWhole(s)
		s.run("ckecli", "plan", "--exit-code")
		s.wantPodsTalk("w1", "cp1")
		if s.mainPID("w1", "containerd") != runtime {
			s.Error("the worker's runtime was restarted")
		}
	})
}

func (s *scenario) onlyFileIn(folder string) string {
	s.Helper()
	files, err := filepath.Glob(s.lab.Path(folder) + "/[^.]*")
	if len(files) != 1 {
		s.Fatalf("%s holds %v: %v", folder, files, err)
	}
	return files[0]
}

// cutTo returns a copy of a file's first bytes.
func (s *scenario) cutTo(path string, size int) string {
	content, err := os.ReadFile(path)
	s.must(err)
	cut := filepath.Join(s.TempDir(), "cut")
	s.must(os.WriteFile(cut, content[:size], 0o600))
	return cut
}

func (s *scenario) revision() int64 {
	list, err := s.api().ConfigMaps("default").List(s.Context(), metav1.ListOptions{Limit: 1})
	s.must(err)
	revision, err := strconv.ParseInt(list.ResourceVersion, 10, 64)
	s.must(err)
	return revision
}

// wantKept checks that each host has that many old data folders, which can be read.
func (s *scenario) wantKept(folders int, hosts ...string) {
	s.Helper()
	var status struct {
		Nodes []struct {
			Name string
			Kept []struct{ Index uint64 }
		}
	}
	text := s.run("ckecli", "etcd", "status", "-o", "json")
	s.must(json.Unmarshal([]byte(text), &status))
	var whole []string
	for _, n := range status.Nodes {
		if len(n.Kept) == folders && n.Kept[folders-1].Index > 0 {
			whole = append(whole, n.Name)
		}
	}
	if !slices.Equal(whole, hosts) {
		s.Fatalf("not all have kept %d folders:\n%s", folders, text)
	}
}
