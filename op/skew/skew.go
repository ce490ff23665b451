// Package skew holds the rules on which versions may run side by side, and in which order they change.
// It goes by what the nodes are seen to run, so the rules hold whatever the store says.
package skew

import (
	"cmp"
	"fmt"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

// Start names what must happen before a service may run on a node with those versions, or is empty.
func Start(v *plan.View, name service.Name, n *plan.Node, versions release.Versions) string {
	switch name {
	case service.APIServer:
		return besideAPIServers(v, n, versions.Kubernetes)
	case service.ControllerManager, service.Scheduler, service.Kubelet, service.Proxy:
		return behindAPIServers(v, versions.Kubernetes)
	}
	return ""
}

// Update names what must happen before an installed service may move to the wanted versions, or is empty.
// API servers go first, then controller managers and schedulers, and then what runs on every node.
func Update(v *plan.View, name service.Name, n *plan.Node) string {
	have, _ := n.Service(name)
	was, wanted := v.ProvenVersions(have), v.Wanted.Versions
	switch name {
	case service.Etcd:
		return etcdUpdate(v, n, have)
	case service.Containerd:
		if was.Containerd != wanted.Containerd || was.Runc != wanted.Runc {
			return controlPlaneLag(v)
		}
	case service.Images, service.NodeDNS:
		if was.CoreDNS != wanted.CoreDNS {
			return controlPlaneLag(v)
		}
	case service.APIServer, service.ControllerManager, service.Scheduler, service.Kubelet, service.Proxy:
		if have.Version != wanted.Kubernetes {
			return cmp.Or(leap(v, name, have), superseded(v), Start(v, name, n, wanted), predecessors(v, name, n))
		}
	}
	return ""
}

// leap keeps an API server from skipping a minor, and everything from going down by one. Only while an API server
// is left at the old minor may the others return to it.
func leap(v *plan.View, name service.Name, have service.Status) string {
	from, to := release.Minor(Lowest(v, name, have)), release.Minor(v.Wanted.Versions.Kubernetes)
	if name == service.APIServer && to > from+1 {
		return fmt.Sprintf("a person: it runs %s, and must not skip 1.%d", have.Version, from+1)
	}
	if to < from && (name != service.APIServer || release.Minor(OldestAPIServer(v)) > to) {
		return fmt.Sprintf("kubernetes_version to be 1.%d or later, since it runs %s", from, have.Version)
	}
	return ""
}

// superseded keeps a release from spreading once the file asks for a later patch of it, perhaps because it is bad.
// It gives way to a rotation, which the patch waits for, and which waits for every update.
func superseded(v *plan.View) string {
	if len(v.Course.Steps) == 0 || v.State.Trust.RotationMoves() {
		return ""
	}
	now, next := v.Wanted.Versions.Kubernetes, v.Course.Steps[0].Kubernetes
	if now == next || release.Minor(now) != release.Minor(next) {
		return ""
	}
	return "the upgrade to " + next
}

func predecessors(v *plan.View, name service.Name, n *plan.Node) string {
	switch name {
	case service.APIServer:
		return ""
	case service.ControllerManager, service.Scheduler:
		return lag(v, service.APIServer, v.Cluster.Options.APIServer.ManagementState)
	}
	runtime, own := n.Service(service.Containerd)
	wanted := v.Wanted.Versions.Containerd
	if name == service.Kubelet && own && runtime.Version != wanted && v.Manages(n, v.Cluster.Options.Containerd.ManagementState) {
		return cmp.Or(controlPlaneLag(v), toRun(service.Containerd, n, wanted))
	}
	return controlPlaneLag(v)
}

func controlPlaneLag(v *plan.View) string {
	o := v.Cluster.Options
	return cmp.Or(
		lag(v, service.APIServer, o.APIServer.ManagementState),
		lag(v, service.ControllerManager, o.ControllerManager.ManagementState),
		lag(v, service.Scheduler, o.Scheduler.ManagementState),
	)
}

// lag names a control plane on which Slipway can bring the service to the wanted version, and has yet to.
func lag(v *plan.View, name service.Name, management slipway.ManagementState) string {
	wanted := v.Wanted.Versions.Kubernetes
	for _, n := range v.ControlPlanes {
		have, _ := n.Service(name)
		proven := have.Confirmed || v.ProvenVersions(have).Kubernetes == wanted
		if have.Proven.Number != 0 && v.Manages(n, management) && (have.Version != wanted || !proven) {
			return toRun(name, n, wanted)
		}
	}
	return ""
}

func toRun(name service.Name, n *plan.Node, version string) string {
	return fmt.Sprintf("%s on %s to run %s", name, n.Name(), version)
}

// Lowest is the version that a service of Kubernetes or etcd has, or the older one that it may yet go back to.
func Lowest(v *plan.View, name service.Name, have service.Status) string {
	proven := v.ProvenVersions(have).Program(string(name), "").Version
	if !have.Confirmed && have.Proven.Number != 0 && release.Older(proven, have.Version) {
		return proven
	}
	return have.Version
}

// OldestAPIServer is the Lowest version among the API servers that are seen, or is empty.
func OldestAPIServer(v *plan.View) (oldest string) {
	for _, n := range v.Hosts {
		if have, installed := n.Service(service.APIServer); installed {
			if version := Lowest(v, service.APIServer, have); oldest == "" || release.Older(version, oldest) {
				oldest = version
			}
		}
	}
	return oldest
}

// besideAPIServers keeps all API servers within one minor of each other.
func besideAPIServers(v *plan.View, n *plan.Node, version string) string {
	for _, other := range v.Hosts {
		have, installed := other.Service(service.APIServer)
		if apart := release.Minor(have.Version) - release.Minor(version); installed && other != n && (apart > 1 || apart < -1) {
			return fmt.Sprintf("kube-apiserver on %s, which runs %s, to be within one minor of %s", other.Name(), have.Version, version)
		}
	}
	return ""
}

// behindAPIServers keeps a client from being newer than any API server, since rivers may take it to each of them.
func behindAPIServers(v *plan.View, version string) string {
	minor, unknown, followed := release.Minor(version), "", false
	for _, n := range v.Hosts {
		if have, installed := n.Service(service.APIServer); installed && release.Minor(Lowest(v, service.APIServer, have)) < minor {
			return toRun(service.APIServer, n, version)
		}
		if silent(n) {
			unknown = fmt.Sprintf("%s to answer or to leave the cluster, since its kube-apiserver may be older than %s", n.Name(), version)
		}
		// A controller manager gets a minor only after every API server has, those that are silent now too.
		manager, _ := n.Service(service.ControllerManager)
		followed = followed || release.Minor(manager.Version) >= minor
	}
	if v.State.Upgrade == nil || followed {
		return ""
	}
	return unknown
}

// CoreDNS is the version for cluster DNS. Its pods may go to any node, so it moves once all that answer have the image.
func CoreDNS(v *plan.View) string {
	wanted, u := v.Wanted.Versions.CoreDNS, v.State.Upgrade
	if u == nil || u.From.CoreDNS == wanted {
		return wanted
	}
	for _, n := range v.Nodes {
		if have, installed := n.Service(service.Images); installed && !n.Leaving && v.Manages(n, "") && v.ProvenVersions(have).CoreDNS != wanted {
			return u.From.CoreDNS
		}
	}
	return wanted
}
