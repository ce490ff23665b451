package plan

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

func TestGroupsAreMergedOnceForAllTheirNodes(t *testing.T) {
	const nodes, groups = 5000, 100
	c := &slipway.Cluster{}
	c.Options.Kubelet.Config = []byte(`{"maxPods":1}`)
	for i := range groups {
		c.NodeGroups = append(c.NodeGroups, slipway.NodeGroup{
			MatchLabels: map[string]string{"rack": strconv.Itoa(i)},
			Kubelet:     slipway.GroupKubeletParams{Config: fmt.Appendf(nil, `{"maxPods":%d}`, i)},
		})
	}
	for i := range nodes {
		c.Nodes = append(c.Nodes, slipway.Node{Address: fmt.Sprintf("10.0.%d.%d", i/250, i%250), Labels: map[string]string{"rack": strconv.Itoa(i % groups)}})
	}
	v, err := NewView(Input{State: &state.State{Cluster: c}})
	if err != nil {
		t.Fatal(err)
	}
	merged := map[*byte]bool{}
	for i, n := range v.Nodes {
		config := v.Settings(n, service.Generation{Number: v.Wanted.Generation}).Options.Kubelet.Config
		if want := fmt.Sprintf(`{"maxPods":%d}`, i%groups); string(config) != want {
			t.Fatalf("%s has %s, not %s", n.Address, config, want)
		}
		merged[&config[0]] = true
	}
	if len(merged) != groups {
		t.Errorf("%d groups took %d merges", groups, len(merged))
	}
}
