package upgrade

import (
	"fmt"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/upcheck"
	"github.com/slipway-k8s/slipway/op/plan"
)

// ToCheck returns the steps that have yet to begin, for the check whose result is observed.Cluster's UpgradeCheck.
func ToCheck(v *plan.View) upcheck.Upgrade {
	if !v.Manages(nil, "") {
		return upcheck.Upgrade{Cluster: v.Cluster}
	}
	return upcheck.Upgrade{Cluster: v.Cluster, From: v.Wanted.Versions, Walk: v.Course.Steps, Pins: v.State.Pins}
}

// rejection names a setting with which this step or a later one would not start, or is empty.
func (w walk) rejection() string {
	var rejected []string
	for _, f := range w.Seen.UpgradeCheck.Findings {
		if f.Kind == slipway.FindingRejected {
			rejected = append(rejected, f.Message)
		}
	}
	switch len(rejected) {
	case 0:
		return ""
	case 1:
		return rejected[0]
	}
	return fmt.Sprintf("%s; `ckecli plan` lists all %d such settings", rejected[0], len(rejected))
}
