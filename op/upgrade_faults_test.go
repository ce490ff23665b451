package op_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	cp1AndW1 = "nodes: [{address: 192.0.2.1, hostname: cp1, user: ops, control_plane: true}, {address: 192.0.2.11, hostname: w1, user: ops}]\n"
	oldEtcd  = "3.6.17"
	newEtcd  = "3.7.4"
)

// runThrough stops after the round that has an operation with that summary.
func (d *driver) runThrough(summary string) {
	d.t.Helper()
	for range maxRounds {
		if slices.ContainsFunc(d.round(), func(o outcome) bool { return o.Summary == summary }) {
			return
		}
	}
	d.t.Fatalf("%q never ran:\n%s", summary, planText(d.status().Plan))
}

func (d *driver) wantVersion(address string, name service.Name, want string) {
	d.t.Helper()
	if h := d.hosts[address]; h.version(name) != want {
		d.t.Fatalf("%s on %s has %s, want %s", name, h.name, h.version(name), want)
	}
}

// atEtcdStep has the step to a new minor of etcd ahead.
func atEtcdStep(t *testing.T, events string) *driver {
	t.Helper()
	d := converged(t, "kubernetes_version: 1.36.3")
	d.events(events)
	d.edit("kubernetes_version: 1.37.2")
	return d
}

func TestTheLastMemberNeverGoesBack(t *testing.T) {
	for name, then := range map[string]func(*driver){
		"without a record": func(d *driver) {
			d.edit("kubernetes_version: 1.36.3")
			testkit.Must(d.t, d.Record(d.t.Context(), state.DeleteUpgrade()))
		},
		"while another does not answer": func(d *driver) { d.events("cp1 connecting") },
		"when the old version is put back before the next pass": func(d *driver) {
			d.edit("kubernetes_version: 1.36.3")
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := atEtcdStep(t, "cp3 cannot run etcd "+newEtcd)
			d.runThrough("update etcd on cp3")
			then(d)
			d.run()
			d.wantVersion("192.0.2.3", service.Etcd, newEtcd)
		})
	}
}

// The quorum depends on this rollback.
func TestAnEarlierMemberGoesBackWhileTheLastIsOff(t *testing.T) {
	d := atEtcdStep(t, "cp2 cannot run etcd "+newEtcd)
	d.runThrough("update etcd on cp2")
	d.events("cp3 unreachable")
	d.run()
	d.wantVersion("192.0.2.2", service.Etcd, oldEtcd)
}

func TestAnUpgradeEndsOnlyWhenEveryControlPlaneAnswers(t *testing.T) {
	d := atEtcdStep(t, "")
	d.runThrough("update etcd on cp2")
	d.events("cp3 unreachable")
	d.edit("kubernetes_version: 1.36.3")
	d.run()
	d.wantPlanned("finish the upgrade", "control plane cp3 to answer")
	d.events("cp3 reachable")
	d.converge()
}

func TestAnUnmanagedEtcdHoldsItsStep(t *testing.T) {
	for name, begun := range map[string]bool{"before it begins": false, "once it has begun": true} {
		t.Run(name, func(t *testing.T) {
			d := atEtcdStep(t, "")
			if begun {
				d.runThrough("update etcd on cp1")
			}
			d.edit("options: {etcd: {management_state: Unmanaged}}")
			d.run()
			d.wantVersion("192.0.2.1", service.APIServer, "1.36.3")
			d.wantPlanned("to be Managed")
			if recorded := d.state.Upgrade != nil; recorded != begun {
				t.Fatalf("the step is recorded: %t", recorded)
			}
			d.edit("options: {}")
			d.converge()
			d.wantVersion("192.0.2.3", service.Etcd, newEtcd)
		})
	}
}

func TestAStoreFromBeforeTheEtcdStepCatchesUp(t *testing.T) {
	d := converged(t, "kubernetes_version: 1.36.3")
	old := d.state
	d.edit("kubernetes_version: 1.37.2")
	d.runThrough("update etcd on cp3")
	d.state = old
	d.converge()
	d.edit("kubernetes_version: 1.37.2")
	d.converge()
	d.wantVersion("192.0.2.1", service.Etcd, newEtcd)
	d.wantVersion("192.0.2.11", service.Kubelet, "1.37.2")
}

func TestARotationAndAPatchDoNotWaitForEachOther(t *testing.T) {
	d := converged(t, cp1AndW1)
	d.events("w1 unreachable")
	d.edit("kubernetes_version: 1.36.3")
	d.run()
	d.events("rotate ca")
	d.round()
	d.edit("kubernetes_version: 1.36.4")
	d.events("w1 reachable")
	d.run()
	d.wantVersion("192.0.2.11", service.Kubelet, "1.36.4")
}

func TestAnUnmanagedKubeletEndsItsDrain(t *testing.T) {
	d := converged(t, cp1AndW1)
	d.events("evictions blocked")
	d.edit("kubernetes_version: 1.36.3")
	d.runThrough("drain cp1 for its upgrade")
	d.edit("options: {kubelet: {management_state: Unmanaged}}")
	d.run()
	if d.kube.nodes["cp1"].Unschedulable {
		t.Fatal("cp1 is still cordoned")
	}
	d.edit("options: {}")
	d.run()
	d.wantVersion("192.0.2.1", service.Kubelet, "1.35.4")
	d.wantPlanned("waits for the drain of cp1")
}

func TestANodeStaysCordonedUntilItsNewKubeletIsProven(t *testing.T) {
	d := converged(t, cp1AndW1)
	d.events("w1 cannot run kubelet 1.36.3")
	d.edit("kubernetes_version: 1.36.3")
	d.runThrough("update kubelet on w1")
	d.events("w1 cannot run nothing\nw1 rebooted\nretry")
	if text := planText(d.status().Plan); strings.Contains(text, "uncordon w1") {
		t.Fatalf("pods may come to a kubelet that may yet go back:\n%s", text)
	}
	d.converge()
	if d.kube.nodes["w1"].Unschedulable {
		t.Fatal("w1 is still cordoned")
	}
}

func TestTheFailureOfADepartedControlPlaneAllowsNoDowngrade(t *testing.T) {
	d := converged(t, "")
	d.events("cp2 cannot run kube-apiserver 1.36.3")
	d.edit("kubernetes_version: 1.36.3")
	d.run()
	failure := d.state.Attempts[state.Slot{Service: service.APIServer, Address: "192.0.2.2"}]
	d.events("cp2 unreachable\ncp2 wiped")
	d.edit(`nodes:
- {address: 192.0.2.1, hostname: cp1, user: ops, control_plane: true}
- {address: 192.0.2.3, hostname: cp3, user: ops, control_plane: true}
- {address: 192.0.2.11, hostname: w1, user: ops}
- {address: 192.0.2.12, hostname: w2, user: ops}`)
	d.events("w1 cannot run kubelet 1.36.3")
	d.run()
	d.wantVersion("192.0.2.11", service.Proxy, "1.36.3")
	if _, kept := d.state.Attempts[failure.Slot]; kept {
		t.Error("the attempt outlives its node")
	}
	testkit.Must(t, d.Record(t.Context(), state.PutAttempt(failure)))
	if err := op.CheckChange(d.state, d.edited("kubernetes_version: 1.35.4"), true); err == nil || !strings.Contains(err.Error(), "cannot go back") {
		t.Errorf("the old minor is answered with %v", err)
	}
}

func TestALeaderNotesRemovedAPIsBeforeTheFirstRestart(t *testing.T) {
	d := converged(t, cp1AndW1)
	d.kube.metrics = `apiserver_requested_deprecated_apis{group="networking.k8s.io",removed_release="1.37",resource="servicecidrs",subresource="",version="v1beta1"} 1`
	d.edit("kubernetes_version: 1.37.2")
	d.runThrough("upgrade Kubernetes from 1.35.4 to 1.36.3")
	const want = "Kubernetes 1.37 no longer serves networking.k8s.io/v1beta1 servicecidrs, and it was requested from the API server on cp1"
	if notes := strings.Join(d.notes, "\n"); !strings.Contains(notes, want) {
		t.Errorf("the records say:\n%s", notes)
	}
}

func TestABrokenKubeletGoesBackWhileSkewHoldsItsUpdate(t *testing.T) {
	d := converged(t, "kubernetes_version: 1.36.3")
	d.edit("options: {kubelet: {in_place_update: true, extra_args: [--bad-flag]}}")
	d.runThrough("update kubelet on cp1")
	d.events("cp1 cannot run kube-scheduler 1.36.2")
	d.edit("kubernetes_version: 1.36.2\noptions: {kubelet: {in_place_update: true}}")
	d.run()
	d.wantPlanned("kube-scheduler on cp1 to run 1.36.2")
	if v, _ := d.decide(); !v.Node("192.0.2.1").Healthy(service.Kubelet) {
		t.Fatalf("the kubelet on cp1 is left broken:\n%s", planText(d.status().Plan))
	}
}

func TestAStepAndTheOldMinorNeverBothGetIn(t *testing.T) {
	const step, old = "record-step", "kubernetes_version: 1.34.3"
	// upToTheRecord runs all of the step's operation but its record, which it returns.
	upToTheRecord := func() (*driver, plan.Step) {
		d := converged(t, old)
		d.edit("kubernetes_version: 1.37.2")
		for range maxRounds {
			_, p := d.decide()
			for _, o := range p.Operations {
				if last := len(o.Steps) - 1; o.Ready() && last >= 0 && o.Steps[last].Name == step {
					for _, s := range o.Steps[:last] {
						testkit.Must(t, s.Run(t.Context(), d.ports()))
					}
					return d, o.Steps[last]
				}
			}
			d.round()
		}
		t.Fatal("no step begins")
		return nil, plan.Step{}
	}

	d, record := upToTheRecord()
	d.edit(old)
	if err := record.Run(t.Context(), d.ports()); !errors.Is(err, plan.ErrStale) || d.state.Upgrade != nil {
		t.Errorf("after the edit, the record gave %v and left %+v", err, d.state.Upgrade)
	}

	d, record = upToTheRecord()
	back := op.Recheck(d.edited(old))
	testkit.Must(t, back(d.state))
	testkit.Must(t, record.Run(t.Context(), d.ports()))
	if back(d.state) == nil {
		t.Error("after the record, the edit was accepted")
	}
}
