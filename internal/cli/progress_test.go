package cli

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
)

func TestApplyGivesUpOnlyWhenNothingElseCanMove(t *testing.T) {
	dead := slipway.Difference{ID: "connect", State: slipway.DifferenceFailed, Error: "no route to host"}
	for name, test := range map[string]struct {
		other slipway.Difference
		after time.Duration
		over  bool
	}{
		"waits for the dead node":  {slipway.Difference{State: slipway.DifferenceWaiting}, failureGrace, true},
		"is about to be healthy":   {slipway.Difference{State: slipway.DifferenceWaiting, Settling: true}, failureGrace, false},
		"never becomes healthy":    {slipway.Difference{State: slipway.DifferenceWaiting, Settling: true}, settlingGrace, true},
		"waits for a pod's budget": {slipway.Difference{State: slipway.DifferenceRetrying}, time.Hour, false},
	} {
		began := time.Now()
		p := newProgress(newConsole(io.Discard), began)
		p.update(&slipway.ClusterStatus{Plan: []slipway.Difference{dead, test.other}}, began)
		if over, err := p.verdict(began.Add(test.after)); over != test.over || over != errors.Is(err, errFailed) {
			t.Errorf("beside one that %s: over is %t, with %v", name, over, err)
		}
	}
}
