package upgrade

import (
	"context"
	"fmt"
	"io"
	"time"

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

// metricsLimit is how long the API servers together may take to say which APIs are in use.
const metricsLimit = 30 * time.Second

// RemovedAPIs prepares the search for APIs that are in use and go away on the rest of the walk. The search does not touch the view.
func RemovedAPIs(v *plan.View) func(context.Context, plan.Kube) []slipway.UpgradeFinding {
	u, stored := ToCheck(v), v.State.Resources
	var hosts []slipway.Node
	for _, n := range v.Hosts {
		if n.Member.ControlPlane {
			hosts = append(hosts, n.Node)
		}
	}
	return func(ctx context.Context, kube plan.Kube) []slipway.UpgradeFinding {
		servers := make([]upcheck.Server, len(hosts))
		for i, n := range hosts {
			servers[i] = upcheck.Server{Name: n.Name(), Metrics: func(ctx context.Context) (io.ReadCloser, error) { return kube.Metrics(ctx, n.Address) }}
		}
		ctx, cancel := context.WithTimeout(ctx, metricsLimit)
		defer cancel()
		return upcheck.RemovedAPIs(ctx, u, servers, stored)
	}
}

// noteRemovedAPIs puts them in the step's record, since its restarts erase what the API servers know of them.
func (w walk) noteRemovedAPIs() plan.Step {
	find := RemovedAPIs(w.View)
	return plan.Step{Name: "check-apis", Run: func(ctx context.Context, world plan.World) error {
		for _, f := range find(ctx, world.Kube) {
			world.Note(f.Message)
		}
		return nil
	}}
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
