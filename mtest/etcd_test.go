//go:build mtest

package mtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

func TestOneToThreeAndBack(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1, Workers: 2})
	var data witnesses
	data.add(s)

	s.setNodes([]string{"cp1", "w1", "w2"}, nil)
	s.figure("from 1 to 3", func() { s.apply() })
	s.wantMembers("cp1", "w1", "w2")
	data.check(s)

	s.setNodes([]string{"w2"}, []string{"cp1", "w1"})
	s.wantText(s.refused("ckecli", s.applyArgs("--yes")...), "2 of etcd's 3 members", "--force")
	s.figure("from 3 to 1", func() { s.apply("--yes", "--force") })
	s.wantMembers("w2")
	data.check(s)
	s.wantNodesReady()
	for _, host := range []string{"cp1", "w1"} {
		if left := s.on(host, "find /etc /var/lib/slipway -name wal -o -name 'apiserver*.key' -o -name peer.key -o -name encryption.yml -o -name service-account.key"); left != "" {
			t.Errorf("%s is a worker, and holds:\n%s", host, left)
		}
	}
}

func TestWipeAndReplaceControlPlanes(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3, Spare: 3})
	var data witnesses
	data.add(s)

	s.step("wipe the first", func(s *scenario) {
		s.must(s.lab.Wipe(s.Context(), "cp1"))
		s.figure("rebuilding it", func() { s.apply() })
		s.wantMembers("cp1", "cp2", "cp3")
		data.check(s)
	})

	s.step("delete one's data", func(s *scenario) {
		s.on("cp2", "systemctl stop cke-etcd; rm -r /var/lib/slipway/volumes/*/member; systemctl start cke-etcd")
		s.apply()
		s.wantMembers("cp1", "cp2", "cp3")
		data.check(s)
	})

	s.step("replace all three", func(s *scenario) {
		s.setNodes([]string{"s1", "s2", "s3"}, nil)
		s.wantText(s.refused("ckecli", s.applyArgs("--force")...), "DESTRUCTIVE", "--yes")
		s.figure("replacing them", func() { s.apply("--yes", "--force") })
		s.wantMembers("s1", "s2", "s3")
		data.check(s)
		s.wantNodesReady()
		for _, host := range []string{"cp1", "cp2", "cp3"} {
			s.wantUntouched(host)
		}
	})
}

func TestBlockedPeerPort(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1, Workers: 2})
	var data witnesses
	data.add(s)
	s.daemon()
	s.on("w1", `nft -f - <<EOF
table inet blocked {
	chain in { type filter hook input priority 0; tcp dport 2380 drop; }
	chain out { type filter hook output priority 0; tcp dport 2380 drop; }
}
EOF`)
	s.setNodes([]string{"cp1", "w1", "w2"}, nil)
	s.run("ckecli", "cluster", "set", s.save())
	status := s.awaitStatus("a member that fails to join", func(status slipway.ClusterStatus) bool {
		return slices.ContainsFunc(status.Plan, func(d slipway.Difference) bool { return d.Node == s.address("w1") && d.Error != "" })
	})
	s.wantText(s.run("ckecli", "status", "-o", "table"), "w1", "port 2380")
	if available := condition(status, slipway.ConditionAvailable); available.Status != slipway.ConditionTrue {
		t.Fatalf("%+v", available)
	}
	data.add(s)

	s.on("w1", "nft delete table inet blocked")
	s.awaitConverged()
	s.wantMembers("cp1", "w1", "w2")
	data.check(s)
}

func TestLostQuorum(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3})
	var data witnesses
	data.add(s)
	members := s.status().Etcd.Members
	s.daemon()
	survivor, newest := s.invocations("etcd", "cp1"), s.records()[0].ID
	for _, host := range []string{"cp2", "cp3"} {
		s.must(s.lab.Stop(t.Context(), host))
	}
	s.awaitStatus("word of the lost quorum", func(status slipway.ClusterStatus) bool {
		return strings.Contains(condition(status, slipway.ConditionFailing).Message, "lost its quorum")
	})
	s.wantRestarted(survivor, s.invocations("etcd", "cp1"))
	for _, record := range s.records() {
		if record.ID > newest && strings.HasPrefix(record.Operation, "etcd") {
			t.Errorf("without a quorum, there was %+v", record)
		}
	}

	// A cold start: no member runs, and systemd will start none.
	s.run("ckecli", "pause")
	s.awaitStatus("the pause", func(status slipway.ClusterStatus) bool { return status.Paused })
	for _, host := range s.hosts() {
		s.must(s.lab.Start(t.Context(), host))
		s.on(host, "systemctl is-system-running --wait || true; systemctl stop cke-etcd")
	}
	s.awaitStatus("no etcd", func(status slipway.ClusterStatus) bool { return !status.Etcd.Healthy })
	s.run("ckecli", "resume")
	for _, m := range s.awaitConverged().Etcd.Members {
		if !slices.ContainsFunc(members, func(was slipway.EtcdMember) bool { return was.ID == m.ID }) {
			t.Errorf("%s is a new member", m.Address)
		}
	}
	data.check(s)
}

func TestNoSpace(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 3})
	s.file.Options.Etcd.ExtraArgs = []string{"--quota-backend-bytes=33554432"}
	s.apply()
	var data witnesses
	data.add(s)

	// Rewriting one object fills the database with history.
	maps := s.api().ConfigMaps("default")
	filler, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "filler"}}, metav1.CreateOptions{})
	for n := 0; err == nil; n++ {
		filler.Data = map[string]string{"text": fmt.Sprint(n, strings.Repeat("x", 500_000))}
		filler, err = maps.Update(t.Context(), filler, metav1.UpdateOptions{})
	}
	s.wantText(err.Error(), "database space exceeded")
	s.apply()
	data.check(s)
}
