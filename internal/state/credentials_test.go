package state

import (
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
)

func TestCredentialIsNeededUntilTheRolloutEnds(t *testing.T) {
	s := State{Generation: 7, Settings: map[int64]Settings{1: {Pulls: Pulls{ChangedAt: map[string]time.Time{"hub": {}}}}, 2: {}}}
	for _, c := range []struct {
		situation, credential, want string
		containerd, observed        int64
		converged                   bool
	}{
		{"not applied yet", "hub", "w1", 1, 6, true},
		{"rolling out", "hub", "w1", 1, 7, false},
		{"another credential", "office", "", 1, 7, false},
		{"only the kubelet is behind", "hub", "", 2, 7, false},
		{"left unmanaged", "hub", "", 1, 7, true},
	} {
		status := slipway.ClusterStatus{ObservedGeneration: c.observed, Converged: c.converged, Nodes: []slipway.NodeStatus{{
			Name: "w1", Services: []slipway.ServiceStatus{{Name: "kubelet", CurrentGeneration: 1}, {Name: "containerd", CurrentGeneration: c.containerd}},
		}}}
		if got := s.NodeOnCredential(c.credential, status); got != c.want {
			t.Errorf("%s: got %q, want %q", c.situation, got, c.want)
		}
	}
	s.Attempts = map[Slot]Attempt{{Service: "containerd", Address: "192.0.2.1"}: {Target: 2, Fallback: 1}}
	if got := s.NodeOnCredential("hub", slipway.ClusterStatus{}); got != "192.0.2.1" {
		t.Errorf("an attempt without a leader: got %q", got)
	}
}
