package sim

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op"
)

const fileLabel = "example.com/rack"

func (w *world) file() *slipway.Cluster { return w.store.state.Cluster }

// members returns the hosts that the file names.
func (w *world) members() (hosts []*host) {
	for _, n := range w.file().Nodes {
		hosts = append(hosts, w.host(n.Address))
	}
	return hosts
}

func (h *host) entry(controlPlane bool) slipway.Node {
	return slipway.Node{Address: h.address, Hostname: h.name, User: "root", ControlPlane: controlPlane}
}

// paramsOf is nil for a service that has no settings.
func paramsOf(c *slipway.Cluster, name service.Name) *slipway.ServiceParams {
	switch o := &c.Options; name {
	case service.Etcd:
		return &o.Etcd.ServiceParams
	case service.Rivers:
		return &o.Rivers
	case service.EtcdRivers:
		return &o.EtcdRivers
	case service.APIServer:
		return &o.APIServer.ServiceParams
	case service.ControllerManager:
		return &o.ControllerManager
	case service.Scheduler:
		return &o.Scheduler.ServiceParams
	case service.Proxy:
		return &o.Proxy.ServiceParams
	case service.Kubelet:
		return &o.Kubelet.ServiceParams
	case service.Containerd:
		return &o.Containerd
	case service.NodeDNS:
		return &o.NodeDNS
	}
	return nil
}

// apply stores an edited copy of the file, as `ckecli apply` would. It is empty if the file is refused.
func (w *world) apply(edit func(*slipway.Cluster) string) string {
	next := *w.file()
	next.Nodes = slices.Clone(next.Nodes)
	what := edit(&next)
	scrapped := slices.ContainsFunc(next.Nodes, func(n slipway.Node) bool { return slices.Contains(w.chaos.scrapped, w.host(n.Address)) })
	if what == "" || scrapped || reflect.DeepEqual(&next, w.file()) || next.Validate() != nil || op.CheckChange(w.store.state, &next, w.chance(80)) != nil {
		return ""
	}
	w.store.history = append(w.store.history, w.file())
	w.updateStore(func(s *state.State) {
		s.Cluster = &next
		s.Generation++
	})
	return fmt.Sprintf("%s, as generation %d", what, w.store.state.Generation)
}

func fileEdit(name string, edit func(*world, aim, *slipway.Cluster) string) fault {
	return fault{name, func(w *world, a aim) string {
		return w.apply(func(c *slipway.Cluster) string { return edit(w, a, c) })
	}}
}

// nodeEdit changes the entry of the host that is aimed at.
func nodeEdit(name string, edit func(*world, *slipway.Node)) fault {
	return fileEdit(name, func(w *world, a aim, c *slipway.Cluster) string {
		i := slices.IndexFunc(c.Nodes, func(n slipway.Node) bool { return n.Address == a.host.address })
		if i < 0 {
			return ""
		}
		if edit(w, &c.Nodes[i]); c.Nodes[i].Address != a.host.address {
			return a.host.name + " by " + c.Nodes[i].Address + " as " + c.Nodes[i].Hostname
		}
		return a.host.name + " " + string(c.Nodes[i].ManagementState)
	})
}

// spare is a host that the file does not name, or nil.
func (w *world) spare(c *slipway.Cluster) *host {
	return pick(w, filter(w.hosts, func(h *host) bool {
		_, byAddress := c.FindNode(h.address)
		_, byName := c.FindNode(h.name)
		return !byAddress && !byName
	})...)
}

func setFlag(c *slipway.Cluster, name service.Name, flag string) string {
	params := paramsOf(c, name)
	if params == nil {
		return ""
	}
	params.ExtraArgs = []string{flag}
	return flag + " for " + string(name)
}

func anyManagement(w *world) slipway.ManagementState {
	return pick(w, "", slipway.Unmanaged, slipway.Removed)
}

// Edits of settings.
var (
	goodFlag = fileEdit("good flag", func(w *world, a aim, c *slipway.Cluster) string {
		return setFlag(c, a.service, "--fine="+strconv.Itoa(w.unique()))
	})
	badFlag = fileEdit("bad flag", func(w *world, a aim, c *slipway.Cluster) string {
		// A cluster that is built with a bad flag has nothing to go back to.
		if !w.chaos.built {
			return ""
		}
		flaws := []flaw{crashes, crashesLate, neverReady}
		if a.service == service.Kubelet {
			flaws = append(flaws, deaf, deaf)
		}
		return setFlag(c, a.service, string(pick(w, flaws...)))
	})
	revert = fileEdit("revert", func(w *world, _ aim, c *slipway.Cluster) string {
		if len(w.store.history) == 0 {
			return ""
		}
		*c = *w.store.history[len(w.store.history)-1]
		return "the file before"
	})
	newVersion = fileEdit("version", func(w *world, _ aim, c *slipway.Cluster) string {
		c.KubernetesVersion = pick(w, "1.35.3", "1.35.4", "1.35.5", "1.36.3")
		return c.KubernetesVersion
	})
	inPlaceUpdate = fileEdit("in_place_update", func(_ *world, _ aim, c *slipway.Cluster) string {
		c.Options.Kubelet.InPlaceUpdate = !c.Options.Kubelet.InPlaceUpdate
		return strconv.FormatBool(c.Options.Kubelet.InPlaceUpdate)
	})
	clusterManagement = fileEdit("management_state of the cluster", func(w *world, _ aim, c *slipway.Cluster) string {
		c.ManagementState = anyManagement(w)
		return "now " + string(c.ManagementState)
	})
	componentManagement = fileEdit("management_state of a component", func(w *world, a aim, c *slipway.Cluster) string {
		params := paramsOf(c, a.service)
		if params == nil {
			return ""
		}
		params.ManagementState = anyManagement(w)
		return string(a.service) + " " + string(params.ManagementState)
	})
)

// Edits of nodes.
var (
	nodeManagement = nodeEdit("management_state of a node", func(w *world, n *slipway.Node) { n.ManagementState = anyManagement(w) })
	promoteNode    = nodeEdit("promote node", func(_ *world, n *slipway.Node) { n.ControlPlane = true })
	demoteNode     = nodeEdit("demote node", func(_ *world, n *slipway.Node) { n.ControlPlane = false })
	nodeMarks      = nodeEdit("labels and taints", func(w *world, n *slipway.Node) {
		n.Labels = pick(w, nil, map[string]string{fileLabel: "a"}, map[string]string{fileLabel: "b"})
		n.Taints = pick(w, nil, []corev1.Taint{{Key: fileLabel, Value: pick(w, "a", "b"), Effect: corev1.TaintEffectNoExecute}})
	})
	replaceNode = nodeEdit("replace node", func(w *world, n *slipway.Node) {
		if h := w.spare(w.file()); h != nil {
			n.Address, n.Hostname = h.address, pick(w, h.name, h.name, n.Hostname)
		}
	})
	addNode = fileEdit("add node", func(w *world, _ aim, c *slipway.Cluster) string {
		h := w.spare(c)
		if h == nil {
			return ""
		}
		n := h.entry(w.chance(40))
		c.Nodes = append(c.Nodes, n)
		return fmt.Sprintf("%s, control plane %t", h.name, n.ControlPlane)
	})
	removeNode = fileEdit("remove node", func(_ *world, a aim, c *slipway.Cluster) string {
		c.Nodes = slices.DeleteFunc(c.Nodes, func(n slipway.Node) bool { return n.Address == a.host.address })
		return a.host.name
	})
	// The control planes are chosen anew, so all of them may change at once.
	reshape = fileEdit("1, 3 or 5 control planes", func(w *world, _ aim, c *slipway.Cluster) string {
		count, what := pick(w, 1, 1, 3, 3, 5), "now"
		for h := w.spare(c); h != nil && len(c.Nodes) < count; h = w.spare(c) {
			c.Nodes = append(c.Nodes, h.entry(false))
		}
		for rank, i := range w.rng.Perm(len(c.Nodes)) {
			if c.Nodes[i].ControlPlane = rank < count; rank < count {
				what += " " + w.host(c.Nodes[i].Address).name
			}
		}
		return what
	})
	replaceControlPlanes = fileEdit("replace all control planes", func(w *world, _ aim, c *slipway.Cluster) string {
		old, what := c.ControlPlanes(), "now"
		for range old {
			if h := w.spare(c); h != nil {
				c.Nodes, what = append(c.Nodes, h.entry(true)), what+" "+h.name
			}
		}
		c.Nodes = slices.DeleteFunc(c.Nodes, func(n slipway.Node) bool {
			return slices.ContainsFunc(old, func(o slipway.Node) bool { return o.Address == n.Address })
		})
		return what
	})
)

// Commands.
var (
	pause = fault{"pause", func(w *world, _ aim) string {
		if w.store.state.Paused {
			return ""
		}
		w.updateStore(func(s *state.State) { s.Paused = true })
		w.mendLater("resume", func() { w.updateStore(func(s *state.State) { s.Paused = false }) })
		return "the cluster"
	}}
	retry = fault{"retry", func(w *world, _ aim) string {
		w.updateStore(func(s *state.State) {
			s.Attempts = nil
			s.Refresh++
		})
		return "all attempts"
	}}
)

// manageAll and dropBadFlags make the file one that can converge.
func manageAll(c *slipway.Cluster) string {
	c.ManagementState = ""
	for i := range c.Nodes {
		c.Nodes[i].ManagementState = ""
	}
	for _, name := range service.All {
		if params := paramsOf(c, name); params != nil {
			params.ManagementState = ""
		}
	}
	return "all is Managed"
}

func (w *world) dropBadFlags(c *slipway.Cluster) string {
	for _, name := range service.All {
		if params := paramsOf(c, name); params != nil && flawOf(params.ExtraArgs) != "" {
			params.ExtraArgs = nil
		}
	}
	// A kubelet that was installed with a bad flag keeps it for as long as the file says to defer.
	if slices.ContainsFunc(w.hosts, func(h *host) bool { u := h.unit(service.Kubelet); return u != nil && flawOf(u.spec.ExtraArgs) != "" }) {
		c.Options.Kubelet.InPlaceUpdate = true
	}
	return "no bad flags"
}
