package op_test

import (
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op"
)

func TestPulledImagesAreSpreadBeforeTheyAreUsed(t *testing.T) {
	const sandbox = "registry.example/slipway/pause:1"
	d := converged(t, "")
	before := d.installed(service.Containerd).hashes
	d.edit("image_pull_spec: registry.example/slipway")
	holders := func(name service.Name) (count int) {
		for _, h := range d.hosts {
			if strings.Contains(h.units[name].provenSpec.Files[0].Content, sandbox) {
				count++
			}
		}
		return count
	}
	var users int
	for len(d.round()) > 0 {
		users = holders(service.Containerd)
		view, _ := d.decide()
		if have := holders(service.Images); have < len(d.hosts) && (users > 0 || view.Wanted.ImagesInUse.CoreDNS.ImagePullSpec != "") {
			t.Fatalf("the images are in use while only %d nodes have them", have)
		}
	}
	equal(t, "nodes with the new sandbox", users, len(d.hosts))
	d.edit(`image_pull_spec: ""`)
	d.converge()
	equal(t, "containerd after the way back", d.installed(service.Containerd).hashes, before)
}

func TestAnUpgradeAsksTheRegistryForTheNewCoreDNS(t *testing.T) {
	d := newDriver(t, "image_pull_spec: registry.example/slipway")
	view, _ := d.decide()
	first, goal := view.Wanted, view.Wanted.PulledImages().CoreDNS
	first.Versions.CoreDNS = "1.12.4"
	testkit.Must(t, d.Record(t.Context(), state.PutSettings(first)))
	d.converge()
	view, _ = d.decide()
	equal(t, "cluster DNS before", view.Wanted.ImagesInUse.CoreDNS.ImagePullSpec, "registry.example/slipway/coredns:1.12.4")
	d.edit("kubernetes_version: 1.36.3")
	d.converge()
	view, _ = d.decide()
	equal(t, "cluster DNS after", view.Wanted.ImagesInUse.CoreDNS, goal)
}

func TestAHaltedContainerdKeepsNoNewNodeOut(t *testing.T) {
	const nodes = `nodes:
- {address: 192.0.2.1, hostname: cp1, user: ops, control_plane: true}
- {address: 192.0.2.11, hostname: w1, user: ops}
`
	d := converged(t, "image_pull_spec: registry.example/slipway\n"+nodes)
	d.edit("options: {containerd: {extra_args: [" + badFlag + "]}}\n" + nodes + "- {address: 192.0.2.12, hostname: w2, user: ops}")
	d.run()
	d.wantPlanned("the rollout, which halted at cp1")
	if !d.hosts["192.0.2.12"].healthy(service.Kubelet) {
		t.Error("the new node has no kubelet")
	}
}

func TestAnOldDNSPodDoesNotHideAnImageThatDoesNotRun(t *testing.T) {
	view, _ := converged(t, "image_pull_spec: registry.example/slipway").decide()
	view.Seen.Kube.DNSRolling, view.Seen.Kube.DNSTrouble = true, "pod a on w1 exited with 1"
	left := op.Decide(view).Operations
	if len(left) != 1 || left[0].Reason != view.Seen.Kube.DNSTrouble || !strings.Contains(left[0].Summary, "registry.example/slipway/coredns") {
		t.Fatalf("the plan is %+v", left)
	}
}
