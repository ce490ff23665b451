package dashboard

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// scene is a healthy cluster of five, to be spoilt.
type scene struct {
	*sample
	*inputs
}

func viewOf(edit func(scene)) view {
	c := sampleCluster(5)
	s := scene{healthy(c), &inputs{state: &state.State{Cluster: c, Generation: 1}, leader: "control-1", report: &store.Report{}, now: time.Now()}}
	if edit(s); s.report != nil {
		s.report.Status = s.ClusterStatus
	}
	return gather(*s.inputs).view()
}

func TestVerdicts(t *testing.T) {
	const attention, warnings = "bad The cluster needs attention; ", "warn Available, with warnings; "
	for want, edit := range map[string]func(scene){
		"ok All is well":                                           func(scene) {},
		"idle No cluster yet":                                      func(s scene) { s.state.Cluster = nil },
		"unknown No controller leads":                              func(s scene) { s.leader, s.report = "", nil },
		"unknown No status yet":                                    func(s scene) { s.report = nil },
		"unknown The status is stale":                              func(s scene) { s.stale = true },
		"busy A change is being read":                              func(s scene) { s.state.Generation++ },
		"busy Changes are under way":                               func(s scene) { s.add(slipway.Difference{State: slipway.DifferenceWaiting}) },
		"busy The cluster is being built":                          func(s scene) { s.set(slipway.ConditionAvailable, slipway.ConditionFalse, "NotBuilt", "") },
		"warn The cluster is unmanaged":                            func(s scene) { s.set(slipway.ConditionAvailable, slipway.ConditionUnknown, "Unmanaged", "") },
		"bad The cluster is out of reach":                          func(s scene) { s.set(slipway.ConditionAvailable, slipway.ConditionUnknown, "NoData", "") },
		attention + "w1 is unreachable":                            func(s scene) { s.switchOff("w1") },
		attention + "2 nodes are unreachable":                      func(s scene) { s.switchOff("w1").switchOff("w2") },
		attention + "w1 is not Ready":                              func(s scene) { s.node("w1").Ready = false },
		attention + "w1 is not registered":                         func(s scene) { s.node("w1").Registered = false },
		attention + "w1 is unhealthy":                              func(s scene) { s.node("w1").Services[2].Healthy = false },
		attention + "etcd: out of space":                           func(s scene) { s.Etcd.Members[0].NoSpace = true },
		attention + "2 backups in a row have failed":               func(s scene) { s.Backup = &slipway.BackupStatus{Failures: 2} },
		attention + "The inventory was refused":                    func(s scene) { s.Sabakan = &slipway.SabakanStatus{Refused: []string{"it is empty"}} },
		attention + "SomethingNew":                                 func(s scene) { s.set(slipway.ConditionFailing, slipway.ConditionTrue, "SomethingNew", "") },
		attention + "Expired: a certificate on a node":             func(s scene) { s.now = s.now.Add(3 * year) },
		warnings + "Overdue: a certificate on a node":              func(s scene) { s.now = s.now.Add(year + 24*time.Hour) },
		warnings + "Ends soon: the kubernetes CA":                  func(s scene) { s.state.Trust = sampleTrust(t, 30*24*time.Hour) },
		warnings + "etcd: degraded":                                func(s scene) { s.Etcd.Members[0].InSync = false },
		warnings + "Paused":                                        func(s scene) { s.state.Paused = true },
		warnings + "Restore of etcd":                               func(s scene) { s.state.Restore = &state.Restore{} },
		warnings + "Retrying: apply DNS":                           func(s scene) { s.add(slipway.Difference{Summary: "apply DNS", State: slipway.DifferenceRetrying}) },
		"busy Changes are under way; Upgrade to Kubernetes 1.36.1": func(s scene) { s.upgrade(2, 1) },
		"bad The cluster is not available; etcd: no quorum": func(s scene) {
			s.Etcd.Healthy = false
			s.set(slipway.ConditionAvailable, slipway.ConditionFalse, "EtcdUnavailable", "")
		},
		"bad The controller cannot work on this cluster; Failed: read the cluster": func(s scene) {
			s.ClusterStatus = slipway.ClusterStatus{Plan: []slipway.Difference{{Summary: "read the cluster", State: slipway.DifferenceFailed}}}
		},
		attention + "1 repair has failed": func(s scene) {
			for _, swap := range s.state.AddRepair(slipway.RepairEntry{Address: "10.9.9.9"}) {
				swap.Value = []byte(strings.Replace(string(swap.Value), `"queued"`, `"failed"`, 1))
				testkit.Must(t, s.state.Apply(swap.Change))
			}
		},
		warnings + "The reboot queue is disabled": func(s scene) {
			for _, swap := range s.state.AddReboots("10.0.0.4") {
				testkit.Must(t, s.state.Apply(swap.Change))
			}
			s.state.Reboots.Disabled = true
		},
	} {
		verdict := viewOf(edit).Verdict
		got := fmt.Sprint(verdict.Tone, " ", verdict.Label)
		for _, f := range verdict.Findings {
			got += "; " + f.Label
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAFileThatIsNotYetReadIsNotConverged(t *testing.T) {
	v := viewOf(func(s scene) { s.state.Generation++ })
	if plan := v.Tiles[2]; plan.Title != "Plan" || plan.Value != "Unknown" || plan.Tone == toneOK || !v.Plan.Behind {
		t.Errorf("%+v, %+v", plan, v.Plan)
	}
}

func TestARestartOnPurposeIsNoFailure(t *testing.T) {
	v := viewOf(func(s scene) {
		kubelet := &s.upgrade(4, 1).node("w2").Services[0]
		kubelet.Running, kubelet.Healthy, kubelet.TargetGeneration = false, false, 2
	})
	if row := v.Grid.Rows[4]; row.Label != "Changing" || row.Cells != "chhhhhh-----" || v.Verdict.Tone != toneBusy {
		t.Errorf("%+v, %+v", row, v.Verdict)
	}
}

func TestAHaltedRolloutIsThatOfTheCurrentFile(t *testing.T) {
	for generation, want := range map[int64]string{1: "Halted", 0: "Pending"} {
		v := viewOf(func(s scene) {
			s.upgrade(2, 0)
			s.state.Attempts = map[state.Slot]state.Attempt{{Service: "kubelet"}: {Error: "it exited", ClusterGeneration: generation}}
		})
		if r := v.Rollouts.Services[0]; r.Label != want || r.Done != 2 || r.Total != 5 || r.Versions != "1.35.4, 1.36.1" {
			t.Errorf("got %+v, want it %s", r, want)
		}
	}
}

func TestThePlanIsBoundedAndLosesNoCount(t *testing.T) {
	v := viewOf(func(s scene) {
		for i := range 1000 {
			s.add(slipway.Difference{Operation: "alike", State: slipway.DifferenceWaiting})
			s.add(slipway.Difference{Operation: fmt.Sprint("unique", i), State: slipway.DifferenceDeferred})
		}
		s.add(slipway.Difference{Operation: "alike", State: slipway.DifferenceWaiting, Outage: "the API is down"})
		s.add(slipway.Difference{Operation: "last", State: slipway.DifferenceFailed, Error: strings.Repeat("é", 1<<20)})
	})
	items, total := v.Plan.Items, v.Plan.Omitted
	for _, item := range items {
		total += 1 + item.Alike
	}
	if len(items) != mostListed || total != 2002 {
		t.Fatalf("%d items stand for %d differences", len(items), total)
	}
	if items[0].Error != strings.Repeat("é", longestText/2)+"…" || items[1].Alike != 999 || items[2].Cost != "the API is down" {
		t.Errorf("%+v", items[:3])
	}
}
