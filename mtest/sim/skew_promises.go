package sim

import (
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

const keepsSkew promise = "the rules on skew (no client is ahead of an API server, and a kubelet gets a new minor on a cordoned node)"

func minorOf(spec service.Spec) int {
	if len(spec.Programs) == 0 {
		return 0
	}
	return release.Minor(spec.Programs[0].Version)
}

// checkSkew judges a Spec that is about to replace a unit's. Hosts that are off count, since they may come back.
func (r *run) checkSkew(h *host, u *unit, spec service.Spec) {
	w, minor := r.w, minorOf(spec)
	if minor == minorOf(u.spec) {
		return
	}
	switch spec.Name {
	case service.ControllerManager, service.Scheduler, service.Kubelet, service.Proxy:
		for _, n := range w.file().ControlPlanes() {
			if api := w.host(n.Address).unit(service.APIServer); api != nil && minorOf(api.spec) < minor {
				w.breaks(keepsSkew, "%s on %s gets 1.%d before kube-apiserver on %s", spec.Name, h.name, minor, n.Name())
			}
		}
	}
	if spec.Name == service.Kubelet && u.proven.Number != 0 && minor > minorOf(u.spec) {
		if n, seen := r.view.Seen.Kube.Nodes[h.name]; seen && !n.Unschedulable {
			w.breaks(keepsSkew, "kubelet on %s gets 1.%d while pods may come", h.name, minor)
		}
	}
}
