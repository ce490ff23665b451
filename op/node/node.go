// Package node decides about Node objects and about machines that leave the cluster. It changes only
// the labels, annotations and taints that the cluster file has or had, and lifts only its own cordons.
package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// registrationGrace is how long a kubelet that has just started may take to register.
const registrationGrace = 10 * time.Second

// Decide adds what Node objects and leaving machines need.
func Decide(v *plan.View, p *plan.Plan) {
	if !v.Manages(nil, "") {
		return
	}
	// stays is false for the name of a machine that has left and lost its Node already.
	stays := make(map[string]bool, len(v.Nodes))
	// held has the names whose Node still stands for a machine that is leaving.
	held := map[string]bool{}
	for _, old := range v.Nodes[len(v.Cluster.Nodes):] {
		held[old.Name()] = held[old.Name()] || old.Member.DetachedAt.IsZero()
	}
	newcomer := firstNewcomer(v, held)
	for _, n := range v.Nodes {
		stays[n.Name()] = stays[n.Name()] || n.Member.DetachedAt.IsZero()
		object, registered := v.Seen.Kube.Nodes[n.Name()]
		switch {
		case n.Leaving:
			leave(v, p, n, newcomer)
		case v.Seen.Kube.Unknown != "" || !v.Manages(n, ""):
		case registered && !held[n.Name()]:
			mark(v, p, n, object)
			uncordon(v, p, n, object)
			awaitReady(v, p, n, object)
		case !registered && n.Healthy(service.Kubelet) && v.Manages(n, v.Cluster.Options.Kubelet.ManagementState):
			p.Add(register(n))
		}
	}
	strangers := slices.DeleteFunc(slices.Collect(maps.Keys(v.Seen.Kube.Nodes)), func(name string) bool { return stays[name] })
	slices.Sort(strangers)
	for _, name := range strangers {
		switch _, known := stays[name]; {
		case known || !v.Seen.Kube.Nodes[name].Ready:
			p.Add(deleteStranger(v, name))
		default:
			// It may have joined after the backup that this store was restored from, and be running pods.
			p.Add(plan.Operation{
				ID: "stranger/" + name, Name: "remove-node", Summary: "account for Node " + name, Reason: "it is Ready, and the store has never heard of it",
				Phase: slipway.PhaseK8sMaintain, Problem: "add it to the cluster file, or drain and delete it with kubectl",
			})
		}
	}
}

func operation(n *plan.Node, id, name, summary, reason string) plan.Operation {
	return plan.Operation{ID: "node/" + n.Address + "/" + id, Name: name, Summary: summary, Reason: reason, Address: n.Address, Phase: slipway.PhaseK8sMaintain}
}

// register restarts a kubelet whose Node was deleted, since a kubelet registers only when it starts.
func register(n *plan.Node) plan.Operation {
	o := operation(n, "register", "node-register", "register "+n.Name(), "its kubelet runs, and it has no Node object")
	address, name := n.Address, n.Name()
	o.Claims = []plan.Claim{plan.ServiceClaim(service.Kubelet, address)}
	o.Steps = []plan.Step{{Name: "wait-or-restart-kubelet", Run: func(ctx context.Context, w plan.World) error {
		if registered, err := w.Kube.AwaitNode(ctx, name, registrationGrace); registered || err != nil {
			return err
		}
		node := w.Nodes.Node(address)
		if err := node.Restart(ctx, service.Kubelet); err != nil {
			return err
		}
		if err := node.Await(ctx, agentapi.Await{Service: service.Kubelet, Timeout: time.Minute}); err != nil {
			return err
		}
		if registered, err := w.Kube.AwaitNode(ctx, name, time.Minute); registered || err != nil {
			return err
		}
		return &service.Failure{Service: service.Kubelet, Reason: "runs but does not register its Node; see `journalctl -u " + service.Kubelet.Unit() + "` there"}
	}}}
	return o
}

// uncordon frees a node that Slipway cordoned, once it is Ready and no queue, upgrade or removal needs that.
func uncordon(v *plan.View, p *plan.Plan, n *plan.Node, object observed.KubeNode) {
	if object.Marks.Annotations[observed.CordonAnnotation] != "true" || n.KeptCordoned || n.Upgrading || !v.IsReady(n) {
		return
	}
	name := n.Name()
	o := operation(n, "uncordon", "reboot-uncordon", "uncordon "+name, "Slipway cordoned it, and has done with it")
	o.Phase = slipway.PhaseUncordonNodes
	o.Claims = []plan.Claim{plan.NodeClaim(n.Address)}
	o.Steps = []plan.Step{{Name: "uncordon", Run: func(ctx context.Context, w plan.World) error { return w.Kube.Uncordon(ctx, name) }}}
	p.Add(o)
}

// awaitReady counts readiness towards convergence only where Slipway brings the network, without which no Node is Ready.
func awaitReady(v *plan.View, p *plan.Plan, n *plan.Node, object observed.KubeNode) {
	if object.Ready || v.Cluster.PodNetwork == nil || !n.Healthy(service.Kubelet) || !v.Manages(n, v.Cluster.Options.Containerd.ManagementState) {
		return
	}
	o := operation(n, "ready", "wait-kubernetes", "wait for Node "+n.Name(), cmp.Or(object.Message, "it is not Ready"))
	o.WaitsFor, o.Settling = "its kubelet to report Ready", true
	p.Add(o)
}

func deleteStranger(v *plan.View, name string) plan.Operation {
	return plan.Operation{
		ID: "stranger/" + name, Name: "remove-node", Summary: "delete Node " + name, Reason: "it is not in the cluster file", Phase: slipway.PhaseK8sMaintain,
		Destructive: "the Node object is deleted, and its pods with it",
		Steps:       []plan.Step{plan.StillWanted(v), deleteNode(name, v.Seen.Kube.Nodes[name].UID)},
	}
}

func deleteNode(name, uid string) plan.Step {
	return plan.Step{Name: "delete-node", Run: func(ctx context.Context, w plan.World) error { return w.Kube.DeleteNode(ctx, name, uid) }}
}
