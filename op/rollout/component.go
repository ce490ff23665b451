// Package rollout keeps one service right on every node, given a Component that describes it.
//
// A new generation reaches control planes one at a time, then workers in growing batches, and each
// node must stay healthy before it counts as moved. A failure halts the rollout, and the node goes
// back to the generation that last worked on it. Whatever the rollout does, a service that stopped or
// drifted is mended, at the generation that its node is meant to have.
package rollout

import (
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	// healthHold is how long a service must stay healthy before the next node moves.
	healthHold = 5 * time.Second
	// startTimeout is how long a service has to come up.
	startTimeout = 2 * time.Minute
)

// Placement says whether a service belongs on a node.
type Placement int

// The placements.
const (
	// Absent services are removed.
	Absent Placement = iota
	// Lingering services are on their way out but still needed: they are mended, and neither installed nor updated.
	Lingering
	// Present services are installed, updated and mended.
	Present
)

// Component describes one service to Decide. Name, Phase, Placement and Render are required.
type Component struct {
	Name  service.Name
	Phase slipway.Phase
	// Params picks the user's parameters, which Decide adds to what Render returns.
	Params func(slipway.Options) slipway.ServiceParams
	// GroupParams picks what a node group sets for the component, so that the plan can name the group.
	GroupParams func(slipway.NodeGroup) slipway.GroupKubeletParams
	// Klog says that the program takes --v and --vmodule.
	Klog bool
	// ConfigPath is the JSON file that the status shows as the service's configuration.
	ConfigPath string

	Placement func(*plan.Node) Placement
	// Render describes the service on a known node. Programs need only Name, and Self ones a Version.
	Render func(*plan.Node, state.Settings) service.Spec
	// Steady lets a plan.Memo keep what Render returns. Render must then go by nothing but the cluster file, the node's
	// entry there, its Host, the Settings less their time, the Trust, the pins of its own programs, and what Basis stands for.
	Steady bool
	Basis  string
	// LiveUnknown says that what the Live files should hold is not known now, so they are not compared.
	LiveUnknown bool

	// Needs names what the service cannot come up without, or is empty. An update waits for it
	// too, so that the change is not blamed for another fault.
	Needs func(*plan.Node) string
	// Guard protects the cluster when a running process is stopped.
	Guard func(*plan.Node) Guard
	// Drain, if set, empties a node before the service moves to a new minor of Kubernetes.
	Drain func(*plan.Node) Drain
	// Keeps names what must happen before the service is removed, or is empty.
	Keeps func(*plan.Node) string
	// Loses says what is lost for good when the service is removed, if anything.
	Loses string
	// Verify gives further steps that an updated service must pass.
	Verify func(*plan.Node) []plan.Step
	// ReadyTogether says that no node can be ready now until several run. Those that may move all do so before any is judged.
	ReadyTogether bool
	// Slack is the further time that the service needs to come up, on account of its data.
	Slack time.Duration
	// Defers reports whether the user's settings for a running service wait for its next stop.
	Defers bool
	// Irrevocable says that the wanted generation is the only one that a new node can still start with.
	Irrevocable bool
	// Commit gives what a node's move to the wanted generation needs beyond its Guard. Its steps come last before the move.
	Commit func(*plan.Node) Guard
}

// Guard is what it takes to stop a running process safely.
type Guard struct {
	WaitsFor string
	// Outage says what stops serving, where that cannot be helped.
	Outage string
	Claims []plan.Claim
	// Steps run just before the stop, and check the precondition afresh.
	Steps []plan.Step
}

// Everywhere places a service on every node.
func Everywhere(n *plan.Node) Placement {
	if n.Leaving {
		return Lingering
	}
	return Present
}

// OnControlPlanes places a service on the file's control planes.
func OnControlPlanes(n *plan.Node) Placement {
	if n.ControlPlane {
		return Present
	}
	return Absent
}

func (c *Component) params(o slipway.Options) slipway.ServiceParams {
	if c.Params == nil {
		return slipway.ServiceParams{}
	}
	return c.Params(o)
}

// ask calls an optional hook.
func ask[T any](hook func(*plan.Node) T, n *plan.Node) T {
	if hook == nil {
		var none T
		return none
	}
	return hook(n)
}
