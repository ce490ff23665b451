package cli

import (
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
)

func TestOnlyNewWorkersSkipTheReview(t *testing.T) {
	cp, w1, w2 := slipway.Node{Address: "10.0.0.1", ControlPlane: true}, slipway.Node{Address: "10.0.0.2"}, slipway.Node{Address: "10.0.0.3"}
	leaving := slipway.Node{Address: "10.0.0.4"}
	from := &state.State{
		Cluster: &slipway.Cluster{Name: "a", Nodes: []slipway.Node{cp, w1}},
		Roster:  map[string]state.Member{cp.Address: {}, leaving.Address: {}},
	}
	for name, c := range map[string]struct {
		next  slipway.Cluster
		skips bool
	}{
		"a worker":                {slipway.Cluster{Name: "a", Nodes: []slipway.Node{cp, w2, w1}}, true},
		"a control plane":         {slipway.Cluster{Name: "a", Nodes: []slipway.Node{cp, w1, {Address: w2.Address, ControlPlane: true}}}, false},
		"one in place of another": {slipway.Cluster{Name: "a", Nodes: []slipway.Node{cp, w2}}, false},
		"one that was leaving":    {slipway.Cluster{Name: "a", Nodes: []slipway.Node{cp, w1, leaving}}, false},
		"one and a setting":       {slipway.Cluster{Name: "a", DNSServers: []string{"10.0.0.9"}, Nodes: []slipway.Node{cp, w1, w2}}, false},
		"one and a demotion":      {slipway.Cluster{Name: "a", Nodes: []slipway.Node{{Address: cp.Address}, w1, w2}}, false},
	} {
		if skips := (change{from: from, next: &c.next}).onlyAddsWorkers(); skips != c.skips {
			t.Errorf("%s: skips the review: %t", name, skips)
		}
	}
}
