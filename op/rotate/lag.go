package rotate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// lag names what may not run with the keys as they are now, or is empty. Settling means that it should follow by itself.
func (r rotation) lag(p *plan.Plan) (what string, settling bool) {
	if !r.Built() {
		return "the cluster to be built", true
	}
	for _, n := range r.Nodes {
		if what := r.unknownOn(n); what != "" {
			return what, n.Seen.Connecting
		}
	}
	// On a managed node, the rollout plans something for any service that is not healthy and as wanted.
	for _, o := range p.Operations {
		n := r.Node(o.Address)
		if n == nil || o.Deferred || !slices.Contains(r.services, o.Service) {
			continue
		}
		// A worker's service that is only unwell has the keys.
		if slices.Contains(r.Hosts, n) || !n.Leaving && !strings.HasSuffix(o.Name, "-wait") {
			return string(o.Service) + " on " + n.Name(), true
		}
	}
	if r.awaits != nil {
		what = r.awaits(r.View)
	}
	return cmp.Or(r.NeedsKube(), what), true
}

// unknownOn names what keeps the plan from telling whether a node has followed, or is empty.
// A worker that is off holds nothing up: nothing depends on it, and it is mended over SSH, which no rotation touches.
func (r rotation) unknownOn(n *plan.Node) string {
	if !slices.Contains(r.Hosts, n) && (n.Unreachable() || n.Resting || n.Leaving || !slices.Contains(r.services, service.Kubelet)) {
		return ""
	}
	if n.Report() == nil {
		return "a connection to " + n.Name()
	}
	o := r.Cluster.Options
	states := map[service.Name]slipway.ManagementState{
		service.Etcd: o.Etcd.ManagementState, service.EtcdRivers: o.EtcdRivers.ManagementState, service.Rivers: o.Rivers.ManagementState,
		service.APIServer: o.APIServer.ManagementState, service.ControllerManager: o.ControllerManager.ManagementState,
		service.Scheduler: o.Scheduler.ManagementState, service.Kubelet: o.Kubelet.ManagementState, service.Proxy: o.Proxy.ManagementState,
	}
	for _, name := range r.services {
		if n.Has(name) && r.Management(n, states[name]) == slipway.Unmanaged {
			return string(name) + " on " + n.Name() + " to be managed again"
		}
	}
	return ""
}
