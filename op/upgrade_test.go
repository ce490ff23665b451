package op_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/skew"
)

func (w *world) BeforeUpgrade(context.Context) (string, error) {
	if w.backupsFail {
		return "", errors.New("the disk is full")
	}
	return "a folder", nil
}

// minorsBehind is how far each service may be behind an API server.
var minorsBehind = map[service.Name]int{service.APIServer: 1, service.ControllerManager: 1, service.Scheduler: 1, service.Kubelet: 3, service.Proxy: 3}

func (h *host) version(name service.Name) string {
	if u := h.units[name]; u != nil {
		return u.spec.Programs[0].Version
	}
	return ""
}

// checkSkew counts the machines that are off too, since they may come back at any time.
func (d *driver) checkSkew() {
	d.t.Helper()
	for _, server := range d.hosts {
		api := server.version(service.APIServer)
		for _, h := range d.hosts {
			for name, most := range minorsBehind {
				behind := release.Minor(api) - release.Minor(h.version(name))
				if api != "" && h.version(name) != "" && (behind > most || behind < 0 && name != service.APIServer) {
					d.t.Fatalf("%s on %s has %s, and kube-apiserver on %s has %s", name, h.name, h.version(name), server.name, api)
				}
			}
		}
	}
}

func (d *driver) versionsText() (text string) {
	for _, address := range slices.SortedFunc(maps.Keys(d.hosts), func(a, b string) int { return strings.Compare(d.hosts[a].name, d.hosts[b].name) }) {
		h := d.hosts[address]
		var facts []string
		for _, name := range []service.Name{service.Etcd, service.APIServer, service.ControllerManager, service.Kubelet} {
			if version := h.version(name); version != "" {
				facts = append(facts, fmt.Sprintf("%s %s", name, version))
			}
		}
		if d.kube.nodes[h.name].Unschedulable {
			facts = append(facts, "cordoned")
		}
		text += fmt.Sprintf("%s: %s\n", h.name, strings.Join(facts, ", "))
	}
	for _, c := range d.status().Conditions {
		if c.Type == slipway.ConditionMigrating && c.Message != "" {
			text += c.Message + "\n"
		}
	}
	return text
}

func (d *driver) wantPlanned(parts ...string) {
	d.t.Helper()
	text := planText(d.status().Plan)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			d.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// TestUpgradeIsResumedAfterAnyStep cuts every operation off once, after a number of steps, and goes on as a new leader.
func TestUpgradeIsResumedAfterAnyStep(t *testing.T) {
	for life := 1; life <= 10; life++ {
		d := converged(t, "{kubernetes_version: 1.36.3, nodes: [{address: 192.0.2.1, user: ops, control_plane: true}, {address: 192.0.2.11, user: ops}]}")
		d.edit("kubernetes_version: 1.37.2")
		cut := map[string]bool{}
		for round := 0; !d.status().Converged; round++ {
			if round > 2*maxRounds {
				t.Fatalf("cut after %d steps, it never ends:\n%s", life, planText(d.status().Plan))
			}
			_, p := d.decide()
			for _, o := range d.scheduler.Admit(p, d.now) {
				if !cut[o.ID] {
					o.Steps, cut[o.ID] = o.Steps[:min(life, len(o.Steps))], true
				}
				testkit.Must(t, d.runSteps(o))
			}
			d.scheduler = plan.Scheduler{}
		}
		if text := d.versionsText(); strings.Contains(text, "1.36") || strings.Contains(text, "3.6.") || strings.Contains(text, "cordoned") {
			t.Fatalf("cut after %d steps, it ends with:\n%s", life, text)
		}
	}
}

func TestUpgradeStopsThreeMinorsAheadOfAKubelet(t *testing.T) {
	d := converged(t, "")
	d.events("w2 unreachable")
	old := d.kube.nodes["w2"]
	old.KubeletVersion = "1.32.9"
	d.kube.nodes["w2"] = old
	d.edit("kubernetes_version: 1.36.3")
	d.run()
	d.wantPlanned("w2 to be upgraded or to leave the cluster, since its 1.32.9 would be more than 3 minors behind")
}

func TestAMinorCannotBeTakenBackOnceItWorks(t *testing.T) {
	d := converged(t, "")
	d.events("w1 cannot run kubelet 1.36.3")
	d.edit("kubernetes_version: 1.36.3")
	d.run()
	back := d.edited("kubernetes_version: 1.35.4")
	if err := op.CheckChange(d.state, back, true); !strings.Contains(fmt.Sprint(err), "cannot go back from 1.36.3 to 1.35.4") {
		t.Fatalf("got %v", err)
	}
	d.store(back) // As another program might.
	d.run()
	d.wantPlanned("error: kubernetes_version cannot go back")
	if version := d.hosts["192.0.2.1"].version(service.APIServer); version != "1.36.3" {
		t.Errorf("kube-apiserver has %s", version)
	}
}

func TestANewClusterMayTakeTheVersionThatCanBeHad(t *testing.T) {
	// 1.37 has an etcd of its own. With 1.36, etcd is built before the mistake shows.
	for _, c := range []struct{ asked, bundled string }{{"", "1.34.3"}, {"1.36", "1.34.3"}, {"1.34", "1.37.2"}, {"1.34", "1.36.3"}} {
		t.Run(c.asked+" to "+c.bundled, func(t *testing.T) {
			d := newDriver(t, fmt.Sprintf("kubernetes_version: %q", c.asked))
			bundled, err := release.For(c.bundled)
			testkit.Must(t, err)
			d.bundled = &bundled
			d.run()
			d.wantPlanned("in no imported bundle")
			d.edit("kubernetes_version: " + c.bundled)
			d.converge()
			if version := d.hosts["192.0.2.1"].version(service.APIServer); version != c.bundled {
				t.Errorf("kube-apiserver has %s", version)
			}
		})
	}
}

func TestAStoreFromBeforeAnUpgradeDowngradesNothing(t *testing.T) {
	d := converged(t, "")
	old := d.state
	d.edit("kubernetes_version: 1.37.2")
	d.converge()
	upgraded := d.versionsText()
	d.state = old
	d.run()
	d.wantPlanned("set kubernetes_version to 1.37.2")
	d.edit("kubernetes_version: 1.37.2")
	d.converge()
	if now := d.versionsText(); now != upgraded {
		t.Errorf("got:\n%swant:\n%s", now, upgraded)
	}
}

// TestContainerdAndCoreDNSFollow starts from what an older Slipway had paired with the release.
func TestContainerdAndCoreDNSFollow(t *testing.T) {
	d := newDriver(t, "")
	view, _ := d.decide()
	first := view.Wanted
	first.Versions.Containerd, first.Versions.CoreDNS = "2.1.5", "1.12.4"
	testkit.Must(t, d.Record(t.Context(), state.PutSettings(first)))
	d.converge()
	d.edit("kubernetes_version: 1.36.3")
	goal, err := release.For("1.36.3")
	testkit.Must(t, err)
	for len(d.round()) > 0 {
		view, _ = d.decide()
		for _, h := range d.hosts {
			hasImage := h.units[service.Images].spec.Programs[2].Version == goal.CoreDNS
			switch runtime := h.version(service.Containerd); {
			case runtime == goal.Containerd && skew.OldestAPIServer(view) != goal.Kubernetes:
				t.Fatalf("containerd on %s went ahead of the API servers", h.name)
			case runtime != goal.Containerd && h.version(service.Kubelet) == goal.Kubernetes:
				t.Fatalf("kubelet on %s went ahead of containerd", h.name)
			case skew.CoreDNS(view) == goal.CoreDNS && !hasImage:
				t.Fatalf("cluster DNS moved before %s had its image", h.name)
			}
		}
	}
	for _, h := range d.hosts {
		if h.version(service.Containerd) != goal.Containerd || h.version(service.NodeDNS) != goal.CoreDNS || skew.CoreDNS(view) != goal.CoreDNS {
			t.Errorf("%s has containerd %s and CoreDNS %s", h.name, h.version(service.Containerd), h.version(service.NodeDNS))
		}
	}
}
