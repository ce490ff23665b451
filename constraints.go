package slipway

import (
	"fmt"
	"strings"
)

// Constraints are limits that an operator sets apart from cluster.yml.
type Constraints struct {
	ControlPlaneCount                int `json:"control-plane-count"`
	MinimumWorkersRate               int `json:"minimum-workers-rate"`
	MaximumUnreachableNodesForReboot int `json:"maximum-unreachable-nodes-for-reboot"`
	MaximumRepairQueueEntries        int `json:"maximum-repair-queue-entries"`
	WaitSecondsToRepairRebooting     int `json:"wait-seconds-to-repair-rebooting"`
}

// DefaultConstraints returns the values that `constraints set` starts from.
func DefaultConstraints() *Constraints {
	return &Constraints{ControlPlaneCount: 1, MinimumWorkersRate: 80}
}

// Set changes the constraint whose JSON key is name. On error it changes nothing.
func (c *Constraints) Set(name string, value int) error {
	var names []string
	for _, known := range []struct {
		name        string
		target      *int
		least, most int // most is 0 where there is no upper limit
	}{
		{"control-plane-count", &c.ControlPlaneCount, 1, 0},
		{"minimum-workers-rate", &c.MinimumWorkersRate, 0, 100},
		{"maximum-unreachable-nodes-for-reboot", &c.MaximumUnreachableNodesForReboot, 0, 0},
		{"maximum-repair-queue-entries", &c.MaximumRepairQueueEntries, 0, 0},
		{"wait-seconds-to-repair-rebooting", &c.WaitSecondsToRepairRebooting, 0, 0},
	} {
		switch {
		case known.name != name:
			names = append(names, known.name)
		case value < known.least:
			return fmt.Errorf("%s must be at least %d, not %d", name, known.least, value)
		case known.most != 0 && value > known.most:
			return fmt.Errorf("%s must be at most %d, not %d", name, known.most, value)
		default:
			*known.target = value
			return nil
		}
	}
	return fmt.Errorf("unknown constraint %q; use one of %s", name, strings.Join(names, ", "))
}

// Check returns an error if the cluster breaks a constraint.
func (c *Constraints) Check(cluster *Cluster) error {
	if n := len(cluster.ControlPlanes()); n != c.ControlPlaneCount {
		return fmt.Errorf("the number of control planes is %d, but the constraint control-plane-count is %d; "+
			"correct the nodes, or run `ckecli constraints set control-plane-count %[1]d`", n, c.ControlPlaneCount)
	}
	return nil
}
