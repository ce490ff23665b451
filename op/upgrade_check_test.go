package op_test

import (
	"slices"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
)

func TestAnUpgradeBeginsOnlyWhenItsSettingsAreTaken(t *testing.T) {
	d := converged(t, "kubernetes_version: 1.34.3")
	d.edit("kubernetes_version: 1.35.4")
	begin := func(check observed.UpgradeCheck) plan.Operation {
		view, _ := d.decide()
		view.Seen.UpgradeCheck = check
		operations := op.Decide(view).Operations
		i := slices.IndexFunc(operations, func(o plan.Operation) bool { return o.Name == "upgrade-begin" })
		if i < 0 {
			t.Fatal("no step is left to begin")
		}
		return operations[i]
	}
	for !begin(observed.UpgradeCheck{}).Ready() {
		if len(d.round()) == 0 {
			t.Fatal("the step never became ready")
		}
	}
	found := func(kinds ...slipway.FindingKind) (check observed.UpgradeCheck) {
		for _, kind := range kinds {
			check.Findings = append(check.Findings, slipway.UpgradeFinding{Kind: kind, Message: string(kind)})
		}
		return check
	}
	if o := begin(observed.UpgradeCheck{Pending: "the check"}); o.WaitsFor != "the check" {
		t.Errorf("before the check has ended, the step waits for %q", o.WaitsFor)
	}
	if o := begin(found(slipway.FindingUnchecked, slipway.FindingRejected)); o.Problem != "rejected" {
		t.Errorf("with a rejected flag, the step's problem is %q", o.Problem)
	}
	if o := begin(found(slipway.FindingUnchecked, slipway.FindingRemovedAPI)); !o.Ready() {
		t.Errorf("warnings hold the step up: %s%s", o.WaitsFor, o.Problem)
	}
}
