package plan

import (
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Course is the way from the recorded versions to the kubernetes_version that is asked for.
type Course struct {
	// Now is what the nodes should run.
	Now release.Versions
	// Steps are still to begin, each by a generation of its own.
	Steps []release.Versions
	// Refusal says why no way leads there. The cluster then stays as it is.
	Refusal error
}

// Goal is where the course ends.
func (c Course) Goal() release.Versions {
	if len(c.Steps) == 0 {
		return c.Now
	}
	return c.Steps[len(c.Steps)-1]
}

// Chart finds the course. It fails only for a version that this build does not know. As long as the
// recorded versions satisfy what is asked they stay, so that a new Slipway upgrades nothing by surprise.
func Chart(s *state.State, asked string) (Course, error) {
	c := Course{Now: Newest(s).Versions}
	if backsOut(s, asked, c.Now) {
		c.Now = s.Upgrade.From
	}
	if satisfies(c.Now, asked) {
		return c, nil
	}
	goal, err := release.For(asked)
	switch running := c.Now.Kubernetes; {
	case err != nil:
		return c, fmt.Errorf("kubernetes_version: %w", err)
	case running == "" || s.Bootstrap == nil || mayStartOver(s, c.Now, goal):
		c.Now = goal
	case release.Minor(goal.Kubernetes) < release.Minor(running):
		c.Refusal = fmt.Errorf("kubernetes_version cannot go back from %s to %s, since Kubernetes has no way down to an older minor: ask for 1.%d or later",
			running, goal.Kubernetes, release.Minor(running))
	case release.Older(goal.Kubernetes, running):
		// The way back from a bad patch must not depend on the cluster's health.
		c.Now.Kubernetes = goal.Kubernetes
	default:
		c.Steps, c.Refusal = release.Walk(c.Now, goal)
	}
	return c, nil
}

// mayStartOver reports whether a new cluster is still waiting for its programs, so that it may take any version that can be had.
// No program reaches a node before it is pinned.
func mayStartOver(s *state.State, now, goal release.Versions) bool {
	hasEtcd := false
	for p := range s.Pins {
		if p.Component() == release.Kubernetes {
			return false
		}
		hasEtcd = hasEtcd || p.Component() == release.Etcd
	}
	if hasEtcd {
		return goal.Etcd == now.Etcd
	}
	return !s.Bootstrap.Done
}

func satisfies(v release.Versions, asked string) bool {
	return v.Kubernetes != "" && (asked == "" || asked == v.Kubernetes || strings.HasPrefix(v.Kubernetes, asked+"."))
}

// backsOut reports whether the present step is to be taken back. A minor can be only while it has failed on
// an API server or a member of etcd, since that one still has the old minor, and so has all that follows it.
func backsOut(s *state.State, asked string, step release.Versions) bool {
	u := s.Upgrade
	if u == nil || asked == "" {
		return false
	}
	failedFrom := func(name service.Name, c release.Component) bool {
		for _, a := range s.Attempts {
			failed := a.Slot.Service == name && a.Error != "" && s.Roster[a.Slot.Address].ControlPlane
			if failed && release.Minor(s.Settings[a.Fallback].Versions.Of(c)) == release.Minor(u.From.Of(c)) {
				return true
			}
		}
		return false
	}
	switch {
	case release.Minor(u.From.Kubernetes) != release.Minor(step.Kubernetes):
		return release.Minor(asked) == release.Minor(u.From.Kubernetes) && failedFrom(service.APIServer, release.Kubernetes)
	case release.Minor(u.From.Etcd) != release.Minor(step.Etcd):
		return satisfies(u.From, asked) && !u.EtcdRisen && failedFrom(service.Etcd, release.Etcd)
	}
	return asked == u.From.Kubernetes
}

// Upgrading reports whether a change of versions is under way, or about to begin.
func (v *View) Upgrading() bool { return v.State.Upgrade != nil || len(v.Course.Steps) > 0 }

// ProvenVersions returns the versions with which a service last worked on a node.
func (v *View) ProvenVersions(have service.Status) release.Versions {
	return v.generation(have.Proven.Number).Versions
}

// noteDrains tells each node whether it is being emptied for a new minor. A halt frees all but the one that has yet to go back,
// and so does leaving the kubelet unmanaged.
func (v *View) noteDrains() {
	halted := false
	for _, a := range v.State.Attempts {
		halted = halted || a.Slot.Service == service.Kubelet && a.Error != "" && a.ClusterGeneration == v.State.Generation
	}
	for _, a := range v.State.Attempts {
		if n := v.Node(a.Slot.Address); n != nil && a.Drain != "" {
			have, _ := n.Service(a.Slot.Service)
			// The file alone counts here: a node that rests keeps its drain.
			managed := v.Manages(nil, v.Cluster.Options.Kubelet.ManagementState) && v.Manages(nil, n.ManagementState)
			n.Upgrading = managed && !halted && a.Error == "" || !have.Confirmed
		}
	}
	// `ckecli retry` forgets the attempt, and a kubelet on trial may still go back by a minor.
	for _, n := range v.Nodes {
		if have, _ := n.Service(service.Kubelet); !have.Confirmed && have.Proven.Number != 0 {
			n.Upgrading = n.Upgrading || release.Minor(v.ProvenVersions(have).Kubernetes) < release.Minor(have.Version)
		}
	}
}

// Placed is a service that belongs on a node which answers and is managed.
type Placed struct {
	Node     *Node
	Service  service.Name
	Programs []service.Program
	// Behind means that it has worked there, and has yet to do so as wanted.
	Behind bool
}
