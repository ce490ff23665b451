package op_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op"
)

func TestCheckChange(t *testing.T) {
	nodes := "nodes:\n"
	for i := range 15 {
		nodes += fmt.Sprintf("- {address: 192.0.2.%d, hostname: n%[1]d, user: ops, control_plane: %t}\n", i+1, i < 3)
	}
	d := converged(t, nodes)
	keep := func(count int) func(*slipway.Cluster) {
		return func(c *slipway.Cluster) { c.Nodes = c.Nodes[:count] }
	}
	for _, tc := range []struct {
		name     string
		change   func(*slipway.Cluster)
		refusal  string
		forcible bool
	}{
		{"nothing", func(*slipway.Cluster) {}, "", false},
		{"name", func(c *slipway.Cluster) { c.Name = "other" }, `this store holds cluster "test"`, false},
		{"service subnet", func(c *slipway.Cluster) { c.ServiceSubnet = "10.97.0.0/16" }, "service_subnet cannot change", false},
		{"pod subnet", func(c *slipway.Cluster) { c.PodNetwork.Subnet = "10.245.0.0/16" }, "pod_network.subnet cannot change", false},
		{"volume", func(c *slipway.Cluster) { c.Options.Etcd.VolumeName = "other" }, "volume_name cannot change", false},
		{"socket", func(c *slipway.Cluster) { c.Options.Kubelet.CRIEndpoint = "/run/crio.sock" }, "cri_endpoint cannot change", false},
		{"socket as a URL", func(c *slipway.Cluster) { c.Options.Kubelet.CRIEndpoint = "unix://" + slipway.DefaultCRIEndpoint }, "", false},
		{"domain", func(c *slipway.Cluster) { c.Options.Kubelet.Config = []byte(`{"clusterDomain":"other"}`) }, "clusterDomain cannot change", false},
		{"hostname", func(c *slipway.Cluster) { c.Nodes[4].Hostname = "other" }, `is called "n5" and cannot become "other"`, false},
		{"login", func(c *slipway.Cluster) { c.Nodes[4].User = "root" }, "", false},
		{"patch version", func(c *slipway.Cluster) { c.KubernetesVersion = "1.35.9" }, "", false},
		{"no version", func(c *slipway.Cluster) { c.KubernetesVersion = "" }, "", false},
		{"older patch", func(c *slipway.Cluster) { c.KubernetesVersion = "1.35.1" }, "", false},
		{"newer minor", func(c *slipway.Cluster) { c.KubernetesVersion = "1.37" }, "", false},
		{"older minor", func(c *slipway.Cluster) { c.KubernetesVersion = "1.34" }, "cannot go back from 1.35.4 to 1.34.3", false},
		{"unknown version", func(c *slipway.Cluster) { c.KubernetesVersion = "1.99" }, "does not support", false},
		{"cgroup driver", func(c *slipway.Cluster) { c.Options.Kubelet.Config = []byte(`{"cgroupDriver":"systemd"}`) }, "breaks running pods", true},
		{"one member", func(c *slipway.Cluster) { c.Nodes = c.Nodes[1:] }, "", false},
		{"most members", func(c *slipway.Cluster) { c.Nodes, c.Nodes[1].ControlPlane = c.Nodes[1:], false }, "2 of etcd's 3 members (n1, n2)", true},
		{"a fifth of the nodes", keep(12), "", false},
		{"over a fifth", keep(11), "drops 4 of 15 nodes (n12, n13, n14, n15)", true},
		{"many nodes", keep(3), "(n4, n5, n6, n7, n8, and 7 more)", true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			next := d.edited("")
			tc.change(next)
			err := op.CheckChange(d.state, next, false)
			if (err == nil) != (tc.refusal == "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
				t.Fatalf("got %v, want %q", err, tc.refusal)
			}
			if forced := op.CheckChange(d.state, next, true); (forced == nil) != (err == nil || tc.forcible) {
				t.Errorf("with force: %v", forced)
			}
		})
	}
}

func TestCheckChangeReportsEveryProblem(t *testing.T) {
	d := converged(t, "")
	next := d.edited("{service_subnet: 10.97.0.0/16, pod_network: {subnet: 10.244.0.0/16, node_prefix_length: 25}}")
	next.Nodes = next.Nodes[:1]
	err := op.CheckChange(d.state, next, false)
	for _, want := range []string{"service_subnet", "node_prefix_length", "etcd's 3 members", "4 of 5 nodes"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in %v", want, err)
		}
	}
}

func TestOneNodeMayAlwaysGo(t *testing.T) {
	const first = "{address: 192.0.2.1, user: ops, control_plane: true}"
	d := converged(t, "nodes: ["+first+", {address: 192.0.2.2, user: ops}]")
	testkit.Must(t, op.CheckChange(d.state, d.edited("nodes: ["+first+"]"), false))
}

func TestOnlyTheNameIsFixedBeforeEtcdExists(t *testing.T) {
	d := newDriver(t, "")
	next := d.edited("{service_subnet: 10.97.0.0/16, nodes: [{address: 192.0.2.9, user: ops, control_plane: true}]}")
	testkit.Must(t, op.CheckChange(d.state, next, false))
	next.Name = "other"
	testkit.Must(t, op.CheckChange(&state.State{}, next, false))
	if op.CheckChange(d.state, next, true) == nil {
		t.Error("a file for another cluster was taken")
	}
}
