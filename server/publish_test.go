package server

import (
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/store"
)

func TestOnlyAFleetsProgressIsHeldBack(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*store.Report)
		held   bool
	}{
		"progress":         {func(r *store.Report) { r.Status.Plan[0].ID = "next" }, true},
		"a small cluster":  {func(r *store.Report) { r.Status.Nodes = r.Status.Nodes[:5] }, false},
		"convergence":      {func(r *store.Report) { r.Status.Converged = true }, false},
		"a refresh":        {func(r *store.Report) { r.Refresh++ }, false},
		"a new generation": {func(r *store.Report) { r.Status.ObservedGeneration++ }, false},
		"a pause":          {func(r *store.Report) { r.Status.Paused = true }, false},
		"a standstill":     {func(r *store.Report) { r.Status.Plan[0].State = slipway.DifferenceWaiting }, false},
		"a first failure": {func(r *store.Report) {
			r.Status.Plan = append(r.Status.Plan, slipway.Difference{State: slipway.DifferenceFailed})
		}, false},
	} {
		report := store.Report{Status: slipway.ClusterStatus{Nodes: make([]slipway.NodeStatus, 500), Plan: []slipway.Difference{{State: slipway.DifferenceRunning}}}}
		var pace reportPace
		now := time.Now()
		pace.published(report, now.Add(-time.Hour), now)
		test.change(&report)
		if held := pace.delay(report, now) > 0; held != test.held {
			t.Errorf("%s: held back: %t", name, held)
		}
		if pace.delay(report, now.Add(mostReportRest)) > 0 {
			t.Errorf("%s is held back for more than %s", name, mostReportRest)
		}
	}
}
