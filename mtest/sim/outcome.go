package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/resource"
)

const (
	// patience is how long the controller gets for anything, once faults have stopped. A full etcd is allowed a long start.
	patience = time.Hour
	// mendLimit is how long a stopped unit may stay so.
	mendLimit = 15 * time.Second
)

// idle reports whether the status is that of the world as it is.
func (w *world) idle() bool {
	c := w.leader
	return c != nil && !c.woken && len(w.runs) == 0 && c.status.ObservedGeneration == w.store.state.Generation
}

func (w *world) converged() bool { return w.idle() && w.leader.status.Converged }

func (w *world) reports(matches func(slipway.Difference) bool) bool {
	return w.leader != nil && slices.ContainsFunc(w.leader.status.Plan, func(d slipway.Difference) bool {
		return d.State == slipway.DifferenceFailed && matches(d)
	})
}

// checkRollback waits, with the bad flags still in the file, until no node suffers from them that could go back.
func (w *world) checkRollback() {
	var victim string
	if !w.runUntil(patience, func() bool {
		for _, h := range w.hosts {
			for _, u := range h.units {
				if !h.off && u.proven.Number != 0 && u.provenFlaw == "" && flawOf(u.spec.ExtraArgs)+u.flaw != "" {
					victim = fmt.Sprintf("%s on %s", u.spec.Name, h.name)
					return false
				}
			}
		}
		return true
	}) {
		w.breaks(stopsAtFirst, "%s does not return to what worked", victim)
	}
}

// checkLostQuorum is the end of a run in which most members lost their data.
func (w *world) checkLostQuorum() {
	reported := func() bool {
		// A process that outlived its folder still serves, and there is no loss to report yet.
		return w.etcd.leader != nil && !w.leader.status.Converged || w.reports(func(d slipway.Difference) bool { return strings.HasPrefix(d.ID, "etcd/") && d.Node == "" })
	}
	w.runFor(time.Minute)
	if w.etcd.doomed() && !w.runUntil(patience, reported) {
		w.breaks(createdOnce, "etcd has lost its quorum for good, and the status does not say so")
	}
}

// checkConvergence requires that the status says so, that it is true, and that nothing more is written.
func (w *world) checkConvergence() {
	var untruth string
	if !w.runUntil(patience, func() bool {
		untruth = "the status does not say so"
		if w.converged() {
			untruth = w.queueWork() + w.difference()
		}
		return untruth == ""
	}) {
		w.breaks(converges, "it has not converged: %s", untruth)
	}
	writes := w.ledger.writes
	if w.runFor(passInterval + time.Second); w.ledger.writes != writes {
		w.breaks(converges, "a converged cluster is written to")
	}
}

// difference compares the model with the file, without the help of Decide. It is empty if they agree.
func (w *world) difference() string {
	c := w.file()
	for _, h := range w.hosts {
		n, wanted := c.FindNode(h.address)
		m := w.etcd.memberAt(h)
		switch {
		case n.ControlPlane != (m != nil) || m != nil && !w.etcd.serves(h):
			return "etcd's members are not the control planes: see " + h.name
		case !wanted && h.claimed && h.accepts() && !h.disowned:
			return h.name + " has left, and is not wiped"
		case !wanted:
		case n.ControlPlane != (h.data != nil):
			return "etcd's data is not on just the control planes: see " + h.name
		default:
			if d := w.servicesDifference(h, n) + w.nodeDifference(n); d != "" {
				return h.name + ": " + d
			}
		}
	}
	for _, ref := range resource.Refs() {
		if fields := w.kube.objects[ref.Key()].Fields; fields == "" || fields == tampered {
			return ref.Key() + " is missing or changed"
		}
	}
	if len(w.kube.nodes) != len(c.Nodes) || w.etcd.noSpace {
		return "there is a Node too many, or etcd is full"
	}
	return ""
}

var controlPlaneServices = []service.Name{service.Etcd, service.EtcdRivers, service.APIServer, service.ControllerManager, service.Scheduler}

func (w *world) servicesDifference(h *host, n slipway.Node) string {
	c := w.file()
	for _, name := range service.All {
		u, params := h.unit(name), paramsOf(c, name)
		belongs := (n.ControlPlane || !slices.Contains(controlPlaneServices, name)) && (name != service.Containerd || !h.bringsRuntime)
		deferred := name == service.Kubelet && !c.Options.Kubelet.InPlaceUpdate
		switch {
		case belongs != (u != nil):
			return fmt.Sprintf("%s is installed: %t", name, u != nil)
		case u == nil:
		case !u.healthy || u.stale || u.disabled || len(u.drift)+len(h.missingPrograms(u.spec)) > 0:
			return fmt.Sprintf("%s is unhealthy, or has drifted", name)
		case params != nil && !deferred && !slices.Equal(u.started.ExtraArgs, params.Args()):
			return fmt.Sprintf("%s runs with %v", name, u.started.ExtraArgs)
		case strings.HasPrefix(string(name), "kube") && u.started.Programs[0].Version != c.KubernetesVersion:
			return fmt.Sprintf("%s runs at %s", name, u.started.Programs[0].Version)
		case slices.ContainsFunc(u.certificates, func(c service.CertificateStatus) bool { return c.Problem != "" || c.NotAfter.Sub(w.now) < 90*day }):
			return fmt.Sprintf("%s has a certificate that is unusable, or about to be", name)
		case name == service.Etcd && (w.memberEnv(u).founds || len(w.memberEnv(u).peers) > 1):
			return "etcd would start without its data"
		}
	}
	return ""
}

func (w *world) nodeDifference(n slipway.Node) string {
	object := w.kube.node(n.Name())
	switch {
	case object == nil || !object.Ready || object.Unschedulable || object.PodCIDR == "":
		return "its Node is missing, not Ready, cordoned or without a pod range"
	case object.Marks.Labels[fileLabel] != n.Labels[fileLabel] || object.Marks.Labels["kubernetes.io/hostname"] == "":
		return fmt.Sprintf("its Node has the labels %v", object.Marks.Labels)
	case !slices.EqualFunc(object.Marks.Taints, n.Taints, func(a, b corev1.Taint) bool { return a == b }):
		return fmt.Sprintf("its Node has the taints %v", object.Marks.Taints)
	}
	return ""
}

// checkColdStart cuts the power of a converged cluster while no controller runs.
func (w *world) checkColdStart() {
	w.logf("the controller ends, and all hosts lose their power")
	w.leader.crash()
	for _, h := range w.members() {
		h.powerOff()
	}
	w.settle()
	for _, h := range w.members() {
		h.powerOn()
	}
	if !w.runUntil(time.Minute, func() bool { return w.difference() == "" }) {
		w.breaks(needsNoLeader, "after a power cut, %s", w.difference())
	}
}

// checkDeadNode stops a unit while another host is off.
func (w *world) checkDeadNode() {
	dead := pick(w, w.members()...)
	other := pick(w, filter(w.members(), func(h *host) bool { return h != dead })...)
	if other == nil {
		return
	}
	u := pick(w, other.units...)
	w.logf("%s loses its power, and %s on %s is stopped", dead.name, u.spec.Name, other.name)
	dead.powerOff()
	other.stop(u)
	w.settle()
	if !w.runUntil(mendLimit, func() bool {
		return u.state == service.Running && w.reports(func(d slipway.Difference) bool { return d.Node == dead.address })
	}) {
		w.breaks(notHeldUp, "%s on %s is %s while %s is off, or the status does not name the latter", u.spec.Name, other.name, u.state, dead.name)
	}
}
