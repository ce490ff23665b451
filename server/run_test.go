package server

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/op/plan"
)

type editedStore struct{ plan.Store }

func (editedStore) CheckCurrent(context.Context, int64) error { return errors.New("paused") }

func TestBacklogStopsAtAPauseOrAnEdit(t *testing.T) {
	c := &controller{Options: Options{}.withDefaults(), wake: make(chan struct{}, 1)}
	p := &plan.Plan{}
	for _, id := range []string{"a", "b", "c"} {
		p.Add(plan.Operation{
			ID: id, Routine: true, Claims: []plan.Claim{{Name: "link", Throttle: true}},
			Steps: []plan.Step{{Name: "taint", Run: func(context.Context, plan.World) error {
				t.Errorf("%s ran after the pause", id)
				return nil
			}}},
		})
	}
	var followed []plan.Operation
	c.dispatcher.admit(p, time.Now(), func(plan.Operation) {}, func(o plan.Operation) { followed = append(followed, o) })
	c.dispatcher.end("a", nil)
	if len(followed) != 1 {
		t.Fatalf("%d operations took the place of one", len(followed))
	}
	c.runLate(t.Context(), plan.World{Store: editedStore{}}, followed[0], 1)
	if len(followed) != 1 {
		t.Errorf("%s was taken from an outdated plan", followed[1].ID)
	}
}
