package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Input is all that a decision depends on. State.Cluster must be set and valid.
type Input struct {
	State *state.State
	Seen  observed.Cluster
	Now   time.Time
	// MaxConcurrentUpdates bounds how many workers restart one service at once.
	MaxConcurrentUpdates int
	// LeaveQueues is for a controller that may quit at any moment, and so should begin no drain or command.
	LeaveQueues bool
	// Memo, if set, saves work and changes nothing.
	Memo *Memo
}

// View is the Input, joined up for the subjects that decide.
type View struct {
	Input
	Cluster *slipway.Cluster
	// Wanted is the generation that the cluster file asks for, at the versions that Course has reached. It may not be recorded yet.
	Wanted state.Settings
	Course Course
	// Nodes holds the file's nodes in order, then those that have left it.
	Nodes []*Node
	// ControlPlanes holds the file's control planes. Hosts adds the nodes that may still run etcd or an API server.
	ControlPlanes, Hosts []*Node

	byAddress map[string]*Node
	// groupings and stamps are filled as generations are rendered, so only one goroutine may decide on a View.
	groupings map[int64]map[string]*grouping
	stamps    map[service.Generation]string
}

// Node is one machine: what is wanted of it, what is recorded, and what was seen.
type Node struct {
	slipway.Node
	Seen observed.Node
	// Member is the zero value until the node is Enrolled.
	Member   state.Member
	Enrolled bool
	// Leaving means that the node is in the roster only. It then counts as a worker.
	Leaving bool
	// Rebooting means that the reboot queue has begun with it. Resting means that it has been told to
	// reboot and is not back yet, so what stops there is not to be mended.
	Rebooting, Resting bool
	// KeptCordoned means that a queue needs it to stay so, if it is.
	KeptCordoned bool
	// Upgrading means that it is being drained for a new kubelet, or stays so until that works.
	Upgrading bool

	notes *notes
}

// NewView joins the input up. It fails only if the file asks for a version that this build does not know.
func NewView(in Input) (*View, error) {
	course, err := Chart(in.State, in.State.Cluster.KubernetesVersion)
	if err != nil {
		return nil, err
	}
	v := &View{Input: in, Cluster: in.State.Cluster, Course: course, Wanted: wantedSettings(in.State, course.Now, in.Now)}
	machines := Machines(in.State)
	nodes := make([]Node, len(machines))
	v.Nodes, v.byAddress = make([]*Node, 0, len(machines)), make(map[string]*Node, len(machines))
	for i, n := range machines {
		member, enrolled := in.State.Roster[n.Address]
		node := &nodes[i]
		*node = Node{Node: n, Seen: vet(n, in.Seen.Nodes[n.Address]), Member: member, Enrolled: enrolled, Leaving: len(v.Nodes) >= len(v.Cluster.Nodes)}
		v.Nodes = append(v.Nodes, node)
		v.byAddress[n.Address] = node
		if n.ControlPlane {
			v.ControlPlanes = append(v.ControlPlanes, node)
		}
		if n.ControlPlane || member.ControlPlane {
			v.Hosts = append(v.Hosts, node)
		}
	}
	v.noteQueues()
	v.noteDrains()
	if in.Memo != nil {
		in.Memo.attach(v)
	}
	return v, nil
}

// vet hides a machine that answers but is not this node's to use.
func vet(n slipway.Node, seen observed.Node) observed.Node {
	switch report := seen.Report; {
	case report == nil:
	case report.Occupant != "":
		return observed.Node{Foreign: true, Taken: true, Unknown: fmt.Sprintf(
			"the machine belongs to a cluster that Slipway did not build (%s), and is left alone: remove that cluster with its own installer, or reinstall the machine", report.Occupant)}
	case report.Address != "" && report.Address != n.Address:
		return observed.Node{Foreign: true, Taken: true, Unknown: fmt.Sprintf(
			"the machine joined this cluster as %s, and cannot be two nodes: remove it under that address first, or if that is gone, run `ckecli reset --force %s`", report.Address, n.Address)}
	}
	return seen
}

// Machines lists the nodes to observe: the file's in order, then those that are in the roster only. Nobody may change the list.
func Machines(s *state.State) []slipway.Node {
	enrolled := 0
	for i := range s.Cluster.Nodes {
		if _, in := s.Roster[s.Cluster.Nodes[i].Address]; in {
			enrolled++
		}
	}
	if enrolled == len(s.Roster) {
		return slices.Clip(s.Cluster.Nodes)
	}
	left := maps.Clone(s.Roster)
	for _, n := range s.Cluster.Nodes {
		delete(left, n.Address)
	}
	nodes := slices.Clone(s.Cluster.Nodes)
	for _, address := range slices.Sorted(maps.Keys(left)) {
		nodes = append(nodes, left[address].Node())
	}
	return nodes
}

// Node finds a node by address, or returns nil.
func (v *View) Node(address string) *Node { return v.byAddress[address] }

// NameOf is what people call the machine at an address.
func (v *View) NameOf(address string) string {
	if n := v.Node(address); n != nil {
		return n.Name()
	}
	return address
}

// Built reports whether etcd has been created.
func (v *View) Built() bool { return v.State.Bootstrap != nil && v.State.Bootstrap.Done }

// Management combines the states of the cluster, a node (or nil) and a component.
// A node is also left alone while it rests.
func (v *View) Management(n *Node, component slipway.ManagementState) slipway.ManagementState {
	if n != nil && n.Resting {
		return slipway.Unmanaged
	}
	states := []slipway.ManagementState{v.Cluster.ManagementState, component, ""}
	if n != nil {
		states[2] = n.ManagementState
	}
	return Combined(states...)
}

// Combined is what several states, which may be unset, come to. Unmanaged beats Removed.
func Combined(states ...slipway.ManagementState) slipway.ManagementState {
	for _, s := range []slipway.ManagementState{slipway.Unmanaged, slipway.Removed} {
		if slices.Contains(states, s) {
			return s
		}
	}
	return slipway.Managed
}

// Manages reports whether the cluster, the node (or nil) and the component are all Managed.
func (v *View) Manages(n *Node, component slipway.ManagementState) bool {
	return v.Management(n, component) == slipway.Managed
}

// ServesAPI reports whether the cluster is meant to have an API server.
func (v *View) ServesAPI() bool {
	o := v.Cluster.Options
	return !slices.Contains([]slipway.ManagementState{
		v.Cluster.ManagementState, o.Etcd.ManagementState, o.EtcdRivers.ManagementState, o.APIServer.ManagementState,
	}, slipway.Removed)
}

// Unprepared names what must happen before a service can be put on the node, or is empty.
func (v *View) Unprepared(n *Node) string {
	switch {
	case !v.State.Trust.Exists():
		return "the cluster's certificate authorities"
	case !n.Claimed() || !n.Enrolled || n.ControlPlane && !n.Member.ControlPlane:
		return n.Name() + " to be taken into the cluster"
	}
	return ""
}

// NeedsAPI names the API server as what to wait for, or is empty if one is healthy.
func (v *View) NeedsAPI() string {
	if slices.ContainsFunc(v.Hosts, func(n *Node) bool { return n.Healthy(service.APIServer) }) {
		return ""
	}
	return "a healthy kube-apiserver"
}

// NeedsKube says why Kubernetes' objects are unknown, or is empty.
func (v *View) NeedsKube() string {
	if v.Seen.Kube.Unknown == "" {
		return ""
	}
	return cmp.Or(v.NeedsAPI(), "the API server: "+v.Seen.Kube.Unknown)
}

// Report is nil while the node is unknown.
func (n *Node) Report() *agentapi.Report { return n.Seen.Report }

// Unreachable reports whether the node was tried, and does not answer as ours.
func (n *Node) Unreachable() bool { return n.Seen.Unreachable() }

// Claimed reports whether the node is known to belong to this cluster.
func (n *Node) Claimed() bool { return n.Report() != nil && n.Report().Claimed }

// Service returns a service's status, and whether it is known to be installed.
func (n *Node) Service(name service.Name) (service.Status, bool) {
	if n.Report() == nil {
		return service.Status{}, false
	}
	status, installed := n.Report().Services[name]
	return status, installed
}

// Has reports whether a service is known to be installed.
func (n *Node) Has(name service.Name) bool {
	_, installed := n.Service(name)
	return installed
}

// Healthy reports whether a service is known to be healthy.
func (n *Node) Healthy(name service.Name) bool {
	status, _ := n.Service(name)
	return status.Healthy
}

// Needs names the first of the services that is not healthy on the node, or is empty.
func (n *Node) Needs(names ...service.Name) string {
	for _, name := range names {
		if !n.Healthy(name) {
			return string(name) + " on " + n.Name()
		}
	}
	return ""
}

// Outlives names the first of the services that is still installed on the node, or is empty.
func (n *Node) Outlives(names ...service.Name) string {
	for _, name := range names {
		if n.Has(name) {
			return string(name) + " on " + n.Name() + " to be removed"
		}
	}
	return ""
}
