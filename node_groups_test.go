package slipway

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func kubeletConfigOf(keys string) ComponentConfig {
	return ComponentConfig(`{"apiVersion":"kubelet.config.k8s.io/v1beta1",` + keys + `,"kind":"KubeletConfiguration"}`)
}

func TestGroupsApplyInOrder(t *testing.T) {
	layer := func(name, config string) GroupKubeletParams {
		return GroupKubeletParams{Config: ComponentConfig(config), GroupParams: GroupParams{
			ExtraArgs: []string{name}, ExtraEnv: map[string]string{"LAST": name, name: "set"}, ExtraFiles: []ExtraFile{{Path: "/f", Content: name}},
		}}
	}
	c := &Cluster{NodeGroups: []NodeGroup{
		{MatchLabels: map[string]string{"a": ""}, Kubelet: layer("A", `{"list":[2],"map":{"x":2},"gone":null}`)},
		{MatchLabels: map[string]string{"a": "", "b": "1"}, Kubelet: layer("B", `{"map":{"x":3,"z":9007199254740993}}`)},
	}}
	c.Options = NodeGroup{Kubelet: layer("O", `{"gone":1,"list":[1,1],"map":{"x":1,"y":1}}`)}.Over(c.Options)
	// The node in no group goes last, to show that the others left the cluster's options alone.
	for _, tc := range []struct {
		labels map[string]string
		want   string
	}{
		{map[string]string{"a": "", "b": "1"}, `[O A B] map[A:set B:set LAST:B O:set] [{/f B }] {"gone":null,"list":[2],"map":{"x":3,"y":1,"z":9007199254740993}}`},
		{map[string]string{"a": "", "b": "2"}, `[O A] map[A:set LAST:A O:set] [{/f A }] {"gone":null,"list":[2],"map":{"x":2,"y":1}}`},
		{map[string]string{"b": "1"}, `[O] map[LAST:O O:set] [{/f O }] {"gone":1,"list":[1,1],"map":{"x":1,"y":1}}`},
	} {
		k := c.OptionsOf(Node{Labels: tc.labels}).Kubelet
		if got := fmt.Sprintf("%v %v %v %s", k.ExtraArgs, k.ExtraEnv, k.ExtraFiles, k.Config); got != tc.want {
			t.Errorf("%v gives\n%s, not\n%s", tc.labels, got, tc.want)
		}
	}
}

func TestValidateGroups(t *testing.T) {
	for want, change := range map[string]func(*Cluster, *NodeGroup){
		"":                                  func(_ *Cluster, g *NodeGroup) { g.Kubelet.ExtraFiles = []ExtraFile{{Path: "/f", Content: "ours"}} },
		"[0].name: is required":             func(_ *Cluster, g *NodeGroup) { g.Name = "" },
		`[0].name: "A+b" must be`:           func(_ *Cluster, g *NodeGroup) { g.Name = "A+b" },
		`[1].name: "a" is already`:          func(c *Cluster, g *NodeGroup) { c.NodeGroups = append(c.NodeGroups, *g) },
		": has 101 groups":                  func(c *Cluster, _ *NodeGroup) { c.NodeGroups = slices.Repeat(c.NodeGroups, 101) },
		"[0].match_labels: needs":           func(_ *Cluster, g *NodeGroup) { g.MatchLabels = nil },
		"[0].match_labels[k]:":              func(_ *Cluster, g *NodeGroup) { g.MatchLabels["k"] = "*" },
		"[0].containerd.extra_args[0]:":     func(_ *Cluster, g *NodeGroup) { g.Containerd.ExtraArgs = []string{"'"} },
		"[0].kubelet.extra_env[1]:":         func(_ *Cluster, g *NodeGroup) { g.Kubelet.ExtraEnv = map[string]string{"1": ""} },
		"[0].kubelet.config.maxPods:":       func(_ *Cluster, g *NodeGroup) { g.Kubelet.Config = kubeletConfigOf(`"maxPods":"x"`) },
		"[0].kubelet.config.cgroupDriver:":  func(_ *Cluster, g *NodeGroup) { g.Kubelet.Config = kubeletConfigOf(`"cgroupDriver":null`) },
		"[0].kubelet.config.clusterDomain:": func(_ *Cluster, g *NodeGroup) { g.Kubelet.Config = kubeletConfigOf(`"clusterDomain":"a"`) },
		`[0].containerd.extra_files[0].path: "/f" is also written by options.kubelet`: func(_ *Cluster, g *NodeGroup) {
			g.Containerd.ExtraFiles = []ExtraFile{{Path: "/f", Content: "ours"}}
		},
	} {
		c := validCluster()
		c.Options.Kubelet.ExtraFiles = []ExtraFile{{Path: "/f"}}
		c.NodeGroups = []NodeGroup{{Name: "a", MatchLabels: map[string]string{"k": "v"}}}
		change(c, &c.NodeGroups[0])
		errs, _ := errors.AsType[FieldErrors](c.Validate())
		if len(errs) != min(len(want), 1) || want != "" && !strings.HasPrefix(errs.Error(), "node_groups"+want) {
			t.Errorf("want %q, got %v", want, errs)
		}
	}
}
