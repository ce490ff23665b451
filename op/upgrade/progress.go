package upgrade

import (
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// counted are the services whose progress is told, in the order in which they move.
var counted = []service.Name{service.APIServer, service.ControllerManager, service.Scheduler, service.Proxy, service.Kubelet}

// progress says where the walk is, and what holds a drain up.
func (w walk) progress() string {
	now, goal, left, u := w.Wanted.Versions, w.Course.Goal().Kubernetes, len(w.Course.Steps), w.State.Upgrade
	if u == nil {
		return fmt.Sprintf("Kubernetes from %s to %s: preparing, with %s to begin", now.Kubernetes, goal, steps(left))
	}
	text := fmt.Sprintf("Kubernetes from %s to %s: ", u.Origin, goal)
	if u.Origin == goal {
		text = fmt.Sprintf("Kubernetes stays at %s: ", goal)
	}
	if u.From.Kubernetes == now.Kubernetes && u.From.Etcd != now.Etcd {
		text += fmt.Sprintf("the step to etcd %s has reached %s", now.Etcd, w.tally(now.Etcd, service.Etcd))
	} else {
		text += fmt.Sprintf("the step to %s has reached %s", now.Kubernetes, w.tally(now.Kubernetes, counted...))
	}
	if left > 0 {
		text += fmt.Sprintf(", with %s to begin", steps(left))
	}
	for _, n := range w.Nodes {
		if a := w.State.Attempts[state.Slot{Service: service.Kubelet, Address: n.Address}]; n.Upgrading && a.Obstacle != "" {
			return text + fmt.Sprintf("; the drain of %s is held up: %s", n.Name(), a.Obstacle)
		}
	}
	return text
}

// tally counts, for each service, the nodes that run it at that version, out of those that are managed.
func (w walk) tally(version string, names ...service.Name) string {
	moved, all := map[service.Name]int{}, map[service.Name]int{}
	for _, placed := range w.plan.Placed {
		all[placed.Service]++
		if have, _ := placed.Node.Service(placed.Service); have.Confirmed && have.Version == version {
			moved[placed.Service]++
		}
	}
	for _, n := range w.Nodes {
		for _, name := range names {
			if n.Report() == nil && !n.Leaving && w.Manages(n, "") && (n.ControlPlane || name == service.Kubelet || name == service.Proxy) {
				all[name]++
			}
		}
	}
	counts := make([]string, len(names))
	for i, name := range names {
		counts[i] = fmt.Sprintf("%s %d/%d", name, moved[name], all[name])
	}
	return strings.Join(counts, ", ")
}

func steps(n int) string {
	if n == 1 {
		return "1 step"
	}
	return fmt.Sprintf("%d steps", n)
}
