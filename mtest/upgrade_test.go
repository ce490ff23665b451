//go:build mtest

package mtest

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/internal/release"
)

// walkPause is between two looks at an upgrade. Each service stays at a version for longer than that.
const walkPause = time.Second

func TestUpgrade(t *testing.T) {
	releases := []string{"1.34.3", "1.35.4", "1.36.3", "1.37.2"}
	s := buildForUpgrade(t, lab.Options{ControlPlanes: 3, Workers: 1}, releases...)
	s.wantRejectedSettingsHeld()
	s.guardWeb("cp1", "w1")
	leader, walk := &restartable{s.daemon(), s}, &walkWatcher{scenario: s, seen: map[string][]string{}}

	s.file.KubernetesVersion = "1.37.2"
	s.wantText(s.run("ckecli", "plan", s.save()),
		"upgrade Kubernetes from 1.34.3 to 1.35.4", "upgrade Kubernetes from 1.35.4 to 1.36.3",
		"upgrade etcd from 3.6.17 to 3.7.4", "upgrade Kubernetes from 1.36.3 to 1.37.2")
	walk.until("the old cluster", func(status slipway.ClusterStatus) bool { return status.Converged })

	s.figure("the walk", func() {
		defer s.startLoad(s.apiThroughRivers("w1").ConfigMaps("default"), "upgrade")()
		s.run("ckecli", "cluster", "set", s.save())

		blocked := walk.untilProgress("keep-web")
		s.wantText(condition(blocked, slipway.ConditionMigrating).Message, "from 1.34.3 to 1.37.2", "the drain of w1", "pod default/web-")
		leader.killAndReplace(s)
		s.wantText(s.run("ckecli", "plan"), "drain w1 for its upgrade", "keep-web")
		s.wantText(s.run("ckecli", "status", "-o", "table"), "keep-web")
		s.on("w1", "pgrep httpd")
		if version := serviceOn(s.status(), "w1", "kubelet").Version; version != "1.34.3" {
			s.Errorf("the kubelet of w1 has %s before its drain", version)
		}
		s.run("kubectl", "delete", "poddisruptionbudget", "keep-web")

		walk.until("a mix of API servers", func(status slipway.ClusterStatus) bool {
			return serviceOn(status, "cp2", "kube-apiserver").Version == "1.36.3"
		})
		leader.killAndReplace(s)
		walk.until("a mix of members", func(status slipway.ClusterStatus) bool { return serviceOn(status, "cp2", "etcd").Version == "3.7.4" })
		leader.killAndReplace(s)
		walk.until("the end", func(status slipway.ClusterStatus) bool { return status.Converged })
	})

	for slot, seen := range walk.seen {
		want := releases
		if strings.HasPrefix(slot, "etcd") {
			want = []string{"3.6.17", "3.7.4"}
		}
		if !slices.Equal(seen, want) {
			s.Errorf("%s went through %v", slot, seen)
		}
	}
	s.wantUpgraded(4)
	s.wantMembers("cp1", "cp2", "cp3")
	s.fetch(demo.Workload{Client: "cp1", Server: "w1"})

	s.file.KubernetesVersion = "1.36"
	s.wantText(s.refused("ckecli", s.applyArgs("--force")...), "cannot go back from 1.37.2 to 1.36.3")
}

func TestUpgradeOfOneNode(t *testing.T) {
	s := buildForUpgrade(t, lab.Options{ControlPlanes: 1}, "1.36.3", "1.37.2")
	s.guardWeb("cp1", "cp1")
	before := s.on("cp1", "pgrep httpd")
	s.file.KubernetesVersion = "1.37.2"
	s.figure("the walk", func() { s.wantText(s.apply(), "whatever their disruption budgets say") })
	s.wantUpgraded(2)
	s.on("cp1", fmt.Sprintf("! pgrep httpd | grep -Fx %q", before))
	s.run("kubectl", "rollout", "status", "deployment/web")
}

// buildForUpgrade builds a cluster at the first of the releases, and has the programs of all.
func buildForUpgrade(t *testing.T, o lab.Options, releases ...string) *scenario {
	o.KubernetesVersion = releases[0]
	s := boot(t, o)
	for _, version := range releases[1:] {
		_, err := supply.Ensure(s.Context(), supply.Options{KubernetesVersion: version})
		s.must(err)
	}
	s.apply()
	return s
}

// guardWeb starts a pod on the server's host, under a budget that allows no eviction.
func (s *scenario) guardWeb(client, server string) {
	s.wantPodsTalk(client, server)
	s.run("kubectl", "create", "poddisruptionbudget", "keep-web", "--selector=app=web", "--min-available=1")
	s.run("kubectl", "wait", "--for=jsonpath={.status.currentHealthy}=1", "poddisruptionbudget/keep-web")
}

// wantUpgraded asks Kubernetes and etcd themselves for their versions, and wants a backup for each step.
func (s *scenario) wantUpgraded(steps int) {
	s.Helper()
	s.wantNodesReady()
	for _, n := range s.file.Nodes {
		if s.cordoned(n.Hostname) {
			s.Errorf("%s is still cordoned", n.Hostname)
		}
		if !n.ControlPlane {
			continue
		}
		version, err := s.apiOn(n.Hostname).RESTClient().Get().AbsPath("/version").DoRaw(s.Context())
		s.must(err)
		s.wantText(string(version), `"v`+s.file.KubernetesVersion+`"`)
		s.wantText(s.on(n.Hostname, "curl -fsS http://127.0.0.1:2381/metrics | grep ^etcd_cluster_version"), `cluster_version="3.7"} 1`)
	}
	if c := condition(s.status(), slipway.ConditionMigrating); c.Status != slipway.ConditionFalse {
		s.Errorf("after the upgrade: %+v", c)
	}
	var backups []string
	for _, record := range s.records() {
		if _, path, noted := strings.Cut(record.Info, "the backup from before this step is "); noted && record.Status == slipway.RecordCompleted {
			found, err := filepath.Glob(path)
			s.must(err)
			backups = append(backups, found...)
		}
	}
	if len(backups) != steps {
		s.Errorf("%d steps left the backups %v", steps, backups)
	}
}

// walkWatcher follows an upgrade, and holds each status that it sees to the rules on skew.
type walkWatcher struct {
	*scenario
	// seen lists the versions that each service on each host has had, in order.
	seen     map[string][]string
	progress string
}

func (w *walkWatcher) untilProgress(text string) slipway.ClusterStatus {
	w.Helper()
	return w.until(text, func(status slipway.ClusterStatus) bool {
		return strings.Contains(condition(status, slipway.ConditionMigrating).Message, text)
	})
}

// until waits for as long as the upgrade gets on.
func (w *walkWatcher) until(what string, holds func(slipway.ClusterStatus) bool) slipway.ClusterStatus {
	w.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(walkPause) {
		status, err := w.tryStatus()
		if err != nil {
			w.Log(err)
			continue
		}
		w.check(status)
		if progress := condition(status, slipway.ConditionMigrating).Message; progress != w.progress {
			w.Logf("%s %s", time.Now().Format(time.StampMilli), progress)
			w.progress, deadline = progress, time.Now().Add(patience)
		}
		if holds(status) {
			return status
		}
	}
	plan, _ := w.try("ckecli", "plan")
	w.Fatalf("never happened: %s\n%s", what, plan)
	return slipway.ClusterStatus{}
}

func (w *walkWatcher) check(status slipway.ClusterStatus) {
	w.Helper()
	minorsBehind := map[string]int{"kube-apiserver": 1, "kube-controller-manager": 1, "kube-scheduler": 1, "kubelet": 3, "kube-proxy": 3}
	for _, n := range status.Nodes {
		for _, service := range n.Services {
			most, ofKubernetes := minorsBehind[service.Name]
			slot := service.Name + " on " + n.Name
			if ofKubernetes || service.Name == "etcd" {
				w.seen[slot] = slices.Compact(append(w.seen[slot], service.Version))
			}
			for _, host := range w.file.ControlPlanes() {
				api := serviceOn(status, host.Hostname, "kube-apiserver").Version
				behind := release.Minor(api) - release.Minor(service.Version)
				if ofKubernetes && api != "" && (behind > most || behind < 0 && service.Name != "kube-apiserver") {
					w.Fatalf("%s has %s, and kube-apiserver on %s has %s", slot, service.Version, host.Hostname, api)
				}
			}
		}
	}
}
