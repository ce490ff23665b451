//go:build mtest

package mtest

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/lab"
)

func TestStoreRecover(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1, Workers: 1})
	before := s.invocations("*", "cp1", "w1")
	wantNoRestart := func(s *scenario) {
		if after := s.invocations("*", "cp1", "w1"); !maps.Equal(before, after) {
			s.Fatalf("something restarted:\n%v\n%v", before, after)
		}
	}
	label := func() string { return s.on("cp1", "sed -n 2p "+agentapi.StoreCopyFile) }
	state, key, otherKey := s.lab.Path(lab.StateDir), s.lab.Path("saved.key"), s.lab.Path("other.key")
	recoverFrom := func(host, key string) []string {
		return []string{
			"store", "recover", "--from", lab.User + "@" + s.address(host), "--key", key,
			"--ssh-key", s.lab.Path(lab.KeyFile), "--known-hosts", s.lab.Path(lab.KnownHostsFile),
		}
	}

	s.step("the copy is current when apply exits, and is then left alone", func(s *scenario) {
		s.wantText(s.run("ckecli", "plan"), "No differences.")
		s.wantText(s.on("cp1", "stat -c '%a %U' "+agentapi.StoreCopyFile), "600 root")
		s.Logf("figure: the copy has %s bytes", s.on("cp1", "stat -c %s "+agentapi.StoreCopyFile))
		first := label()
		s.apply()
		s.must(unless(label() == first, "an idle apply replaced %s by %s", first, label()))
	})
	s.step("a controller copies what is stored outside the cluster file", func(s *scenario) {
		s.run("ckecli", "constraints", "set", "maximum-unreachable-nodes-for-reboot", "7")
		s.wantText(s.run("ckecli", "plan", "--exit-code"), "copy the store to cp1 (deferred)")
		daemon := s.daemon()
		s.awaitConverged()
		first := label()
		s.run("ckecli", "reboot-queue", "disable")
		s.eventually("a new copy", func() error { return unless(label() != first, "it is still %s", first) })
		s.on("cp1", "truncate -s 0 "+agentapi.StoreCopyFile)
		s.eventually("a mended copy", func() error { return unless(label() != "", "it is still empty") })
		second := label()
		s.run("ckecli", "constraints", "set", "maximum-unreachable-nodes-for-reboot", "8")
		s.run("ckecli", "wait")
		s.must(unless(label() != second, "wait ended before %s was replaced", second))
		s.signal(daemon, syscall.SIGTERM)
		s.awaitExit(daemon)
	})

	// The old folder is put aside, to come back as a control host that was only thought lost.
	old := []string{"--state-dir", s.lab.Path("lost")}
	s.run("cp", filepath.Join(state, "cke.key"), key)
	s.must(os.Rename(state, old[1]))
	s.must(os.WriteFile(otherKey, []byte("slipway-key-v1:"+strings.Repeat("A", 43)+"=\n"), 0o600))

	s.step("a wrong key and a worker are refused", func(s *scenario) {
		s.wantText(s.refused("ckecli", recoverFrom("cp1", otherKey)...), "other.key is not the key that seals the copy")
		s.wantText(s.refused("ckecli", recoverFrom("w1", key)...), "keeps no copy")
		_, err := os.Stat(state)
		s.must(unless(err != nil, "a state folder was made"))
	})
	s.step("the store comes back, and nothing restarts", func(s *scenario) {
		const listing = "find /var/lib/slipway /opt/slipway -path /var/lib/slipway/volumes -prune -o -printf '%p %C@\\n'"
		files := s.on("cp1", listing)
		s.figure("store recover", func() {
			text, err := s.try("ckecli", recoverFrom("cp1", key)...)
			s.must(unless(err == nil, "%v: %s", err, text))
			s.Log(text)
			s.wantText(text, "this store is paused", "ckecli resume")
		})
		s.must(unless(s.on("cp1", listing) == files, "cp1 was written to"))
		s.wantText(s.run("ckecli", "plan"), "No differences.")
		s.wantText(s.run("ckecli", "constraints", "show"), "8")
		s.wantText(s.run("ckecli", "reboot-queue", "is-enabled"), "false")
		records := len(s.records())
		s.run("ckecli", "resume")
		s.wantText(s.apply(), "stored already, as generation 1")
		s.must(unless(len(s.records()) == records, "operations ran: %v", s.records()))
		wantNoRestart(s)
	})
	s.step("a later change works", func(s *scenario) {
		s.file.Options.Scheduler.ExtraArgs = []string{"--v=3"}
		s.apply()
		s.wantText(s.on("cp1", "systemctl cat cke-kube-scheduler"), "--v=3")
		before = s.invocations("*", "cp1", "w1")
	})
	s.step("nodes refuse the old store", func(s *scenario) {
		kept := label()
		controller := s.standby(old...)
		s.awaitExit(controller)
		s.wantText(controller.log(), "later leader")
		s.must(unless(label() == kept, "the old store replaced the copy"))
		wantNoRestart(s)
	})
	s.step("a reset takes the copy away", func(s *scenario) {
		s.run("ckecli", "reset", "--yes")
		s.on("cp1", "test ! -e "+agentapi.StoreCopyFile)
		s.wantText(s.refused("ckecli", recoverFrom("cp1", key)...), "not a node of any Slipway cluster")
	})
}
