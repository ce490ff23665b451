package op_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op/plan"
)

const repairProcedures = `repair: {repair_procedures: [{machine_types: [any], repair_operations: [
  {operation: broken, health_check_command: [is-up], repair_steps: [{repair_command: [fail]}]},
  {operation: revive, health_check_command: [is-up], repair_steps: [{repair_command: [power-on], need_drain: true}]}]}]}`

// admit starts what the Scheduler admits, and returns the operation of that name. None of its steps has run.
func (d *driver) admit(name string) plan.Operation {
	d.t.Helper()
	_, p := d.decide()
	admitted := d.scheduler.Admit(p, d.now)
	i := slices.IndexFunc(admitted, func(o plan.Operation) bool { return o.Name == name })
	if i < 0 {
		d.t.Fatalf("%s was not admitted:\n%s", name, planText(d.scheduler.Describe(p)))
	}
	return admitted[i]
}

func TestFailedRepairKeepsItsReasonWhileItsOperationEnds(t *testing.T) {
	d := converged(t, repairProcedures)
	d.events("repair broken 198.51.100.1")
	d.round()
	testkit.Must(t, d.runSteps(d.admit("repair-execute")))
	status := d.status()
	if len(status.Plan) != 1 || status.Plan[0].State != slipway.DifferenceRunning {
		t.Fatalf("the operation should still be running:\n%s", planText(status.Plan))
	}
	if e := status.RepairQueue.Entries[0]; e.Status != slipway.RepairFailed || !strings.Contains(e.Reason, "exit status 1") {
		t.Errorf("the entry is %s, because %q", e.Status, e.Reason)
	}
}

func TestBackOffShowsItsCauseWhileItsOperationEnds(t *testing.T) {
	for _, tc := range []struct {
		queue, events string
		reason        func(slipway.ClusterStatus) string
	}{
		{"reboot", "reboot w1", func(s slipway.ClusterStatus) string { return s.RebootQueue.Entries[0].Reason }},
		{"repair", "w1 unhealthy\nrepair revive w1", func(s slipway.ClusterStatus) string { return s.RepairQueue.Entries[0].Reason }},
	} {
		t.Run(tc.queue, func(t *testing.T) {
			d := converged(t, repairProcedures)
			d.events("evictions blocked\n" + tc.events)
			o := d.admit(tc.queue + "-drain-start")
			if got, want := tc.reason(d.status()), "now: cordon w1 for its "+tc.queue; got != want {
				t.Errorf("before the back-off the reason is %q, want %q", got, want)
			}
			err := d.runSteps(o)
			meanwhile := tc.reason(d.status())
			d.scheduler.Finish(o.ID, err, d.now)
			if after := tc.reason(d.status()); meanwhile != after || !strings.Contains(after, "disruption budget") {
				t.Errorf("the reason is %q while the operation ends, and then %q", meanwhile, after)
			}
		})
	}
}

func TestRepairThatEndsDuringItsBackOffSaysSo(t *testing.T) {
	d := converged(t, repairProcedures)
	d.events("evictions blocked\nw1 unhealthy\nrepair revive w1")
	began := d.now
	d.round()
	d.now, d.hosts["192.0.2.11"].failsChecks = began.Add(10*time.Second), false
	d.admit("repair-finish")
	if e := d.status().RepairQueue.Entries[0]; !d.now.Before(e.DrainBackOffExpire) || e.Reason != "now: finish the repair of w1" {
		t.Errorf("at %s the entry is %+v", d.now, e)
	}
}
