package op_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestConditions(t *testing.T) {
	const (
		fine    = "False/AsExpected"
		up      = "True/AsExpected"
		busy    = "True/Converging"
		offline = "True/NodeUnreachable"
	)
	for _, tc := range []struct {
		name, edit, events string
		run                bool
		// want is Available, Progressing, Failing and Migrating.
		want [4]string
	}{
		{name: "converged", want: [4]string{up, fine, fine, fine}},
		{name: "drift", events: "w1 kubelet stopped", want: [4]string{up, busy, fine, fine}},
		{name: "deferred", edit: "options: {kubelet: {extra_args: [--max-pods=50]}}", run: true, want: [4]string{up, fine, fine, fine}},
		{name: "paused", events: "pause\nw1 kubelet stopped", want: [4]string{up, "False/Paused", fine, fine}},
		{name: "a node is off", events: "w1 unreachable", want: [4]string{up, "False/Blocked", offline, fine}},
		{name: "a node is connecting", events: "w1 connecting", want: [4]string{up, busy, fine, fine}},
		{name: "most nodes are off", events: "cp1 unreachable\nw1 unreachable\nw2 unreachable", want: [4]string{"False/NodesNotReady", "False/Blocked", offline, fine}},
		{name: "no quorum", events: "cp1 etcd stopped\ncp2 etcd stopped", want: [4]string{"False/EtcdUnavailable", busy, fine, fine}},
		{name: "no API", events: "watch broken", want: [4]string{"False/ControlPlaneNotReady", busy, fine, fine}},
		{name: "nothing is known", events: "cp1 connecting\ncp2 connecting\ncp3 connecting", want: [4]string{"Unknown/NoData", busy, fine, fine}},
		{name: "halted", edit: "options: {kube-api: {extra_args: [--bad-flag]}}", run: true, want: [4]string{up, "False/Blocked", "True/OperationFailed", fine}},
		{name: "new version", edit: "kubernetes_version: 1.35.5", want: [4]string{up, busy, fine, "True/VersionChange"}},
		{name: "unmanaged", edit: "management_state: Unmanaged", want: [4]string(slices.Repeat([]string{"Unknown/Unmanaged"}, 4))},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			d := converged(t, "")
			d.edit(tc.edit)
			d.events(tc.events)
			if tc.run {
				d.run()
			}
			conditions := d.status().Conditions
			for i, kind := range []slipway.ConditionType{slipway.ConditionAvailable, slipway.ConditionProgressing, slipway.ConditionFailing, slipway.ConditionMigrating} {
				if c := conditions[i]; c.Type != kind || string(c.Status)+"/"+c.Reason != tc.want[i] {
					t.Errorf("got %+v, want %s %s", c, kind, tc.want[i])
				}
			}
		})
	}
}

func TestAConditionsTimeMovesOnlyWithItsStatus(t *testing.T) {
	d := converged(t, "")
	began, first := d.now, d.status()
	d.events("2 days pass\nw1 unreachable")
	// Available has a new message and Progressing a new reason, but only Failing has a new status.
	for _, c := range d.status(first.Conditions...).Conditions {
		want := began
		if c.Type == slipway.ConditionFailing {
			want = d.now
		}
		if !c.LastTransitionTime.Equal(want) {
			t.Errorf("%s changed at %s, want %s", c.Type, c.LastTransitionTime, want)
		}
	}
}

func TestASteadyClusterHasASteadyStatus(t *testing.T) {
	d := converged(t, "")
	first := d.status()
	d.events("2 days pass")
	if diff := cmp.Diff(first, d.status(first.Conditions...)); diff != "" {
		t.Errorf("the status would be written again:\n%s", diff)
	}
	if life := first.CertificatesExpire.Sub(d.now); life < 727*24*time.Hour || life > 728*24*time.Hour {
		t.Errorf("certificates expire in %s", life)
	}
}

func TestFailingListsOnlyTheFirstErrors(t *testing.T) {
	d := converged(t, "")
	next := d.edited("")
	for i := range 7 {
		next.Nodes = append(next.Nodes, slipway.Node{Address: fmt.Sprintf("192.0.2.10%d", i), User: "ops"})
	}
	d.store(next)
	for _, n := range next.Nodes[5:] {
		d.events(n.Address + " unreachable")
	}
	lines := strings.Split(d.status().Conditions[2].Message, "\n")
	if len(lines) != 6 || lines[0] != "connect to 192.0.2.100: no route to host" || lines[5] != "and 2 more" {
		t.Errorf("%q", lines)
	}
}

func serviceOn(t *testing.T, status slipway.ClusterStatus, node int, name service.Name) slipway.ServiceStatus {
	t.Helper()
	for _, s := range status.Nodes[node].Services {
		if s.Name == string(name) {
			return s
		}
	}
	t.Fatalf("%s has no %s", status.Nodes[node].Name, name)
	return slipway.ServiceStatus{}
}

func TestGenerationsAfterAFailedRollout(t *testing.T) {
	d := converged(t, "")
	d.edit("options: {kube-scheduler: {extra_args: [--bad-flag]}}")
	d.run()
	status := d.status()
	if s := serviceOn(t, status, 0, service.Scheduler); !s.Healthy || s.CurrentGeneration != 1 || s.LastFailedGeneration != 2 || len(s.ExtraArgs) > 0 ||
		!slices.Equal(s.LastFailedErrors, []string{"cke-kube-scheduler.service keeps exiting"}) {
		t.Errorf("the node that failed: %+v", s)
	}
	if s := serviceOn(t, status, 1, service.Scheduler); s.CurrentGeneration != 1 || s.LastFailedGeneration != 0 {
		t.Errorf("the next node: %+v", s)
	}
	if s := serviceOn(t, status, 0, service.Etcd); s.CurrentGeneration != 2 || status.ObservedGeneration != 2 {
		t.Errorf("a service that the change does not concern: %+v", s)
	}
}

func TestVersionAvailability(t *testing.T) {
	d := converged(t, "")
	d.events("w2 unreachable")
	d.edit("kubernetes_version: 1.35.5")
	d.run()
	d.events("w2 reachable")
	counts := func(v *slipway.VersionAvailability) string {
		if v == nil {
			return "none"
		}
		return fmt.Sprintf("%s %d/%d", v.Version, v.ReadyReplicas, v.UpdatedReplicas)
	}
	for _, want := range []string{"1.35.4 1/1 to 1.35.5 4/4", "1.35.5 5/5 to none"} {
		status := d.status()
		if got := counts(status.CurrentVersion) + " to " + counts(status.TargetVersion); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		d.converge()
	}
}

func TestPlanAndStatusHideSecrets(t *testing.T) {
	const options = `
options:
  kube-api:
    extra_args: [--db-password=hush%[1]s, --api-token hush%[1]s, --SIGNING-KEY=hush%[1]s, --event-ttl=%[1]sh]
    extra_env: {CHANGED: hush%[1]s, SAME: hush}
    extra_files: [{path: /etc/changed, content: hush%[1]s}, {path: /etc/same, content: hush}]
  kubelet:
    extra_files: [{path: /etc/kubernetes/kubelet/config.yml, content: '{"a": "hush%[1]s"}'}]
`
	d := converged(t, fmt.Sprintf(options, "1"))
	d.edit(fmt.Sprintf(options, "2"))
	status := d.status()
	encoded, err := json.Marshal(status)
	testkit.Must(t, err)
	if strings.Contains(string(encoded), "hush") {
		t.Errorf("a secret shows in %s", encoded)
	}
	shown := "--db-password=(hidden) --api-token (hidden) --SIGNING-KEY=(hidden) --event-ttl=1h"
	if got := strings.Join(serviceOn(t, status, 0, service.APIServer).ExtraArgs, " "); got != shown {
		t.Errorf("the arguments are %s", got)
	}
	update := status.Plan[slices.IndexFunc(status.Plan, func(d slipway.Difference) bool { return d.Summary == "update kube-apiserver on cp1" })]
	const want = "-arg --event-ttl=1h\n-env CHANGED=(hidden)\n+arg --event-ttl=2h\n+env CHANGED=(hidden, new)\n-  (hidden)\n+  (hidden, new)\n"
	if got := changedLines(update.Diff); got != want {
		t.Errorf("the diff is\n%s", update.Diff)
	}
}
