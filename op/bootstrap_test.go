package op_test

import (
	"slices"
	"testing"

	"github.com/slipway-k8s/slipway/op/plan"
)

func TestAFounderCannotLeaveWhileItIsBeingChosen(t *testing.T) {
	d := newDriver(t, "")
	choosing := func(o plan.Operation) bool { return o.ID == "etcd/bootstrap" && o.Ready() }
	for round := 0; ; round++ {
		if _, p := d.decide(); slices.ContainsFunc(p.Operations, choosing) {
			p.Operations = slices.DeleteFunc(p.Operations, func(o plan.Operation) bool { return !choosing(o) })
			d.scheduler.Admit(p, d.now) // It is left running.
			break
		}
		if d.round(); round == maxRounds {
			t.Fatal("etcd's first members were never chosen")
		}
	}
	d.edit(cp1AndW1)
	d.wantPlanned("remove cp2")
	for _, o := range d.round() {
		if o.Summary == "remove cp2" {
			t.Fatal("cp2 was removed")
		}
	}
}
