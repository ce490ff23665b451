package runtime

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/rollout"
)

const (
	// No registry can have this name, so a missing image is never pulled from a stranger.
	registry = "slipway.invalid"
	// PauseImage holds the sandbox of each pod. Hosts' own runtimes name it, and a node keeps the one it has.
	PauseImage = registry + "/" + state.PauseName
	// imagesVersion is that of the loader, of which a new pause image is a copy. It must rise with the tag.
	imagesVersion = "images-2"
	// pullerVersion replaces a node's copy of the loader, which may be from before it could pull.
	pullerVersion = imagesVersion + "-pull"
	// pullSlack is the further time that a node has for its downloads.
	pullSlack = 3 * time.Minute
)

// CoreDNSImage is the name under which nodes hold a version of CoreDNS.
func CoreDNSImage(version string) string { return registry + "/" + state.CoreDNSName(version) }

// Pause describes the built-in pause image. Without a program, it holds the running cke-node.
func Pause(program string) images.Image {
	return images.Image{Name: PauseImage, Program: program, Path: "/cke-node", Args: []string{"pause"}, User: "65535:65535"}
}

// CoreDNS describes a built-in CoreDNS image.
func CoreDNS(version, program string) images.Image {
	return images.Image{Name: CoreDNSImage(version), Program: program, Path: "/coredns", User: "65532:65532"}
}

// KeepImages keeps the built-in images in each node's containerd, and those from the user's registry beside them.
// The latter are spread before they are used, so a wrong one halts a rollout that no pod depends on.
// It must follow containerd's subject.
func KeepImages(v *plan.View, p *plan.Plan) {
	c := rollout.Component{
		Name: service.Images, Phase: slipway.PhaseK8sStart, Needs: Needs, Steady: true, Placement: rollout.Everywhere,
		Render: func(n *plan.Node, s state.Settings) service.Spec { return imagesSpec(v, n, s) },
	}
	pulled := v.Wanted.PulledImages()
	if pulled != (slipway.Images{}) {
		// containerd may be about to get the very login or CA that the pull takes. A new node has no trial
		// to fail, and must not be kept out by a rollout of containerd that is halted.
		changing := pendingOn(p, service.Containerd)
		c.Slack, c.Needs = pullSlack, func(n *plan.Node) string {
			if have, _ := n.Service(service.Images); changing[n.Address] && have.Proven.Number != 0 {
				return fmt.Sprintf("%s on %s", service.Containerd, n.Name())
			}
			return Needs(n)
		}
	}
	rollout.Decide(v, p, c)
	if pulled != v.Wanted.ImagesInUse && v.Manages(nil, "") {
		p.Add(switchImages(v, pulled, pendingOn(p, service.Images)))
	}
}

func imagesSpec(v *plan.View, n *plan.Node, s state.Settings) service.Spec {
	coredns := service.Program{Name: "coredns", Digest: v.State.Pins[s.Versions.Program("coredns", n.Report().Host.Arch)]}
	version, config := imagesVersion, images.Config{
		Ctr: service.LinkDir + "/ctr", Socket: s.Options.Kubelet.CRISocket(),
		Images: []images.Image{Pause(""), CoreDNS(s.Versions.CoreDNS, coredns.Path())},
	}
	pull := func(from slipway.ImageSource, image images.Pull) {
		if image.Name, image.Policy = from.ImagePullSpec, images.Policy(from.ImagePullPolicy); image.Name != "" {
			version, config.Pulls = pullerVersion, append(config.Pulls, image)
		}
	}
	pulled := s.PulledImages()
	pull(pulled.Pause, images.Pull{Runs: "pause"})
	pull(pulled.CoreDNS, images.Pull{Runs: "coredns", GetsArgs: true})

	spec := parts.Helper(service.Images, "images", version, config, false)
	spec.Programs = append(spec.Programs, service.Program{Name: "ctr", Link: true}, coredns)
	spec.After = []service.Name{service.Containerd}
	return spec
}

// pendingOn returns the addresses of the nodes on which the plan has something to do for a service.
func pendingOn(p *plan.Plan, name service.Name) map[string]bool {
	addresses := map[string]bool{}
	for i := range p.Operations {
		if o := &p.Operations[i]; o.Service == name && !o.Deferred {
			addresses[o.Address] = true
		}
	}
	return addresses
}

// switchImages records the generation in which containerd and cluster DNS take up the pulled images.
func switchImages(v *plan.View, pulled slipway.Images, pending map[string]bool) plan.Operation {
	next := v.Wanted
	next.Generation, next.RecordedAt, next.ImagesInUse = max(v.State.Generation, next.Generation+1), v.Now, pulled
	var changes []string
	note := func(what string, was, now slipway.ImageSource) {
		if was != now {
			changes = append(changes, fmt.Sprintf("%s from %s (%s)", what, now.ImagePullSpec, now.ImagePullPolicy))
		}
	}
	note("sandboxes", v.Wanted.ImagesInUse.Pause, pulled.Pause)
	note("cluster DNS", v.Wanted.ImagesInUse.CoreDNS, pulled.CoreDNS)
	return plan.Operation{
		ID: "images/switch", Name: "images-switch", Phase: slipway.PhaseK8sMaintain,
		Summary: "switch to the pulled images", Reason: "the file asks for " + strings.Join(changes, " and "),
		WaitsFor: cmp.Or(unrecorded(v), unproven(v, pending)),
		Claims:   []plan.Claim{plan.Generations},
		Steps:    []plan.Step{plan.RecordIfWanted(v, "record-settings", state.PutSettings(next))},
	}
}

func unrecorded(v *plan.View) string {
	if v.Recorded() {
		return ""
	}
	return fmt.Sprintf("generation %d to be recorded", v.Wanted.Generation)
}

// unproven is empty once every node that answers has the wanted images, and at least one does.
func unproven(v *plan.View, pending map[string]bool) string {
	for _, n := range v.Nodes {
		switch {
		case n.Leaving || !v.Manages(n, ""):
		case n.Seen.Connecting:
			return "a connection to " + n.Name()
		case pending[n.Address]:
			return fmt.Sprintf("%s on %s", service.Images, n.Name())
		}
	}
	if !slices.ContainsFunc(v.Nodes, func(n *plan.Node) bool { return !n.Leaving && v.Manages(n, "") && n.Healthy(service.Images) }) {
		return "a managed node to have pulled them"
	}
	return ""
}
