package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway"
)

func TestPlanText(t *testing.T) {
	const diff = "@@ -1 +1 @@\n-arg --v=1\n+arg --proxy=https://ops:secret@proxy\n"
	var p page
	p.plan(&slipway.ClusterStatus{Plan: []slipway.Difference{
		{Operation: "program-fetch", State: slipway.DifferenceReady},
		{Operation: "program-send", Node: "127.0.0.11", State: slipway.DifferenceReady},
		{Operation: "program-send", Node: "127.0.0.11", State: slipway.DifferenceReady},
		{Summary: "restart etcd on cp1", Reason: "its arguments changed", Outage: "it is the only member", Diff: diff, State: slipway.DifferenceReady},
		{Summary: "restart kubelet on w1", Reason: "its arguments changed", Diff: diff, State: slipway.DifferenceDeferred},
		{Summary: "remove w2", WaitsFor: "etcd", Destructive: "it loses its pods", State: slipway.DifferenceWaiting},
	}})
	want := `► restart etcd on cp1
    reason: its arguments changed
    outage: it is the only member
    | @@ -1 +1 @@
    | -arg --v=1
    | +arg --proxy=https://ops:(hidden)@proxy
◎ restart kubelet on w1 (deferred)
    reason: its arguments changed
    the same diff as for: restart etcd on cp1
◎ remove w2
    waits for: etcd
    DESTRUCTIVE: it loses its pods
► fetch 1 program and send programs to 1 node

6 differences: 4 ready, 1 waiting, 1 deferred. Destructive: 1.
`
	if diff := cmp.Diff(want, p.String()); diff != "" {
		t.Error(diff)
	}
}

func TestStatusOfAFleetStaysShort(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	status := slipway.ClusterStatus{CertificatesDue: now.Add(90 * time.Minute), CertificatesExpire: now.AddDate(0, 0, 30)}
	for i := range 5000 {
		n := slipway.NodeStatus{Name: fmt.Sprint("node", i), Ready: true, ControlPlane: i == 4999}
		n.Services = []slipway.ServiceStatus{{Name: "kubelet", Running: true, Healthy: i >= 1000}}
		if i < 1000 {
			status.Plan = append(status.Plan, slipway.Difference{Summary: "restart kubelet on " + n.Name, State: slipway.DifferenceFailed, Error: "it exited"})
		}
		status.Nodes = append(status.Nodes, n)
	}
	text := renderStatus(&status, "", now).String()
	if lines := strings.Count(text, "\n"); lines > 120 {
		t.Errorf("the status has %d lines", lines)
	}
	for _, want := range []string{
		"next needed at 2030-01-01 01:30:00 UTC (in 90 minutes)", "expires on 2030-01-31 (in 30 days)",
		"\nnode4999 ", "and 960 more workers in trouble", "and 3999 workers, ready and healthy", "4000/5000", "and 980 more",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestPlanOfAFleetStaysShort(t *testing.T) {
	status := fleetInRollout(0)
	last := &status.Plan[len(status.Plan)-1]
	last.Destructive = "it loses its pods"
	var p page
	p.plan(&status)
	text := p.String()
	if lines := strings.Count(text, "\n"); lines > 60 {
		t.Errorf("the plan has %d lines", lines)
	}
	for _, want := range []string{"and 95 more like: connect to node1\n", "and 4894 more like: update kubelet on node100\n", last.Summary, "5100 differences", "-o json"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
