// Package op decides what a cluster needs. Decide does no I/O and reads no clock: the same input
// gives the same plan, and a converged cluster gives an empty one.
package op

import (
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/op/controlplane"
	"github.com/slipway-k8s/slipway/op/dns"
	"github.com/slipway-k8s/slipway/op/etcd"
	"github.com/slipway-k8s/slipway/op/foundation"
	"github.com/slipway-k8s/slipway/op/kubelet"
	"github.com/slipway-k8s/slipway/op/network"
	"github.com/slipway-k8s/slipway/op/node"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/queue"
	"github.com/slipway-k8s/slipway/op/resource"
	"github.com/slipway-k8s/slipway/op/restore"
	"github.com/slipway-k8s/slipway/op/rivers"
	"github.com/slipway-k8s/slipway/op/rollout"
	"github.com/slipway-k8s/slipway/op/rotate"
	"github.com/slipway-k8s/slipway/op/runtime"
	"github.com/slipway-k8s/slipway/op/storecopy"
	"github.com/slipway-k8s/slipway/op/upgrade"
)

// subject adds the differences that it knows about.
type subject func(*plan.View, *plan.Plan)

// subjects is all the work there is. The order is no ladder: it only settles who goes first when two
// operations want one claim, such as a share of the controller's link.
var subjects = []subject{
	foundation.Decide,
	etcd.Decide,
	serve(func(v *plan.View) rollout.Component { return rivers.ForEtcd(v, controlplane.Guard(v)) }),
	serve(rivers.ForAPI),
	serve(controlplane.APIServer),
	controlplane.Encryption,
	serve(runtime.WithPulls),
	runtime.NoteHostRuntimes,
	runtime.KeepImages,
	serve(network.PodNetwork),
	serve(controlplane.ControllerManager),
	serve(kubelet.Kubelet),
	serve(controlplane.Scheduler),
	serve(kubelet.Proxy),
	serve(dns.NodeDNS),
	upgrade.Decide,
	resource.Decide,
	node.Decide,
	queue.Decide,
	rotate.Decide,
	storecopy.Decide,
}

func serve(describe func(*plan.View) rollout.Component) subject {
	return func(v *plan.View, p *plan.Plan) { rollout.Decide(v, p, describe(v)) }
}

// Decide returns every difference between the cluster file and what was seen, each either ready or waiting for a reason.
func Decide(v *plan.View) *plan.Plan {
	p := &plan.Plan{}
	for _, decide := range subjects {
		decide(v, p)
	}
	restore.Decide(v, p)
	if v.Cluster.ManagementState == slipway.Unmanaged {
		p.Operations = nil
	}
	throttleWorkers(v, p)
	if v.State.Paused {
		for i := range p.Operations {
			p.Operations[i].WaitsFor = "`ckecli resume`"
		}
	}
	return p
}

// throttleWorkers spares the control planes and the queues, whose few operations must not wait behind thousands.
func throttleWorkers(v *plan.View, p *plan.Plan) {
	for i := range p.Operations {
		if o := &p.Operations[i]; o.Ready() && o.Queue == "" {
			if n := v.Node(o.Address); n != nil && !n.ControlPlane && !n.Member.ControlPlane {
				o.Claims = append(slices.Clip(o.Claims), plan.Crowd)
			}
		}
	}
}
