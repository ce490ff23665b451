package op_test

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
)

func TestMemoFollowsWhatChangesWithoutTheFile(t *testing.T) {
	const worker, leaver = "192.0.2.11", "198.51.100.53"
	d := converged(t, "dns_service: dns/upstream")
	for name, change := range map[string]func(*state.State, *observed.Cluster){
		"the upstream of DNS": func(_ *state.State, seen *observed.Cluster) { seen.Kube.UpstreamDNS = "10.96.0.99" },
		"a host": func(_ *state.State, seen *observed.Cluster) {
			report := *seen.Nodes[worker].Report
			report.Host.NoHugetlb = true
			seen.Nodes[worker] = observed.Node{Report: &report}
		},
		"an attempt": func(s *state.State, _ *observed.Cluster) {
			testkit.Must(t, s.Apply(state.PutAttempt(state.Attempt{Slot: state.Slot{Service: service.Kubelet, Address: worker}})))
		},
		"a Node's labels": func(_ *state.State, seen *observed.Cluster) {
			node := seen.Kube.Nodes["cp1"]
			node.Marks.Labels = nil
			seen.Kube.Nodes["cp1"] = node
		},
		"the trust": func(s *state.State, _ *observed.Cluster) {
			s.Trust.CAs = map[service.CA]state.CA{service.CAKubernetes: {PEM: "another", KeyID: string(service.CAKubernetes)}}
		},
		"the pins": func(s *state.State, _ *observed.Cluster) { clear(s.Pins) },
		"a pod range": func(s *state.State, _ *observed.Cluster) {
			member := s.Roster[worker]
			member.PodSubnet = netip.MustParsePrefix("10.244.99.0/24")
			s.Roster[worker] = member
		},
		"a leaving control plane, which is also the resolver": func(s *state.State, _ *observed.Cluster) {
			s.Roster[leaver] = state.Member{Address: leaver, ControlPlane: true}
		},
		"the versions of a generation": func(s *state.State, _ *observed.Cluster) {
			settings := plan.Newest(s)
			settings.Versions.Runc = "1.0.0"
			s.Settings[settings.Generation] = settings
		},
	} {
		differences := func(s *state.State, seen observed.Cluster, memo *plan.Memo) []slipway.Difference {
			v, err := plan.NewView(plan.Input{State: s, Seen: seen, Now: d.now, MaxConcurrentUpdates: 1, Memo: memo})
			testkit.Must(t, err)
			return new(plan.Scheduler).Describe(op.Decide(v))
		}
		var memo plan.Memo
		differences(d.state, d.observe(), &memo)
		s, seen := d.state.Clone(), d.observe()
		change(s, &seen)
		afresh := differences(s, seen, nil)
		if diff := cmp.Diff(afresh, differences(s, seen, &memo)); diff != "" || len(afresh) == 0 {
			t.Errorf("%s makes %d differences (-afresh +with the memo):\n%s", name, len(afresh), diff)
		}
	}
}
