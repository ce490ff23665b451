package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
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

func TestProgressOfAFleetStaysShort(t *testing.T) {
	var out strings.Builder
	now := time.Now()
	p := newProgress(newConsole(&out), now)
	for moved := 0; moved <= 5000; moved += 500 {
		status := fleetInRollout(moved)
		p.update(&status, now)
		now = now.Add(5 * time.Second)
		p.tick(now)
	}
	text := out.String()
	if lines := strings.Count(text, "\n"); lines > 100 {
		t.Errorf("the progress has %d lines", lines)
	}
	for _, want := range []string{"update kubelet on node0 (5s)", "connect to node19", "only counted", " no longer planned, 100 failed, 100 running, "} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestOnlyWhatWasSeenRunningCountsAsDone(t *testing.T) {
	var out strings.Builder
	now := time.Now()
	p := newProgress(newConsole(&out), now)
	status := fleetInRollout(0)
	for _, step := range []struct {
		states []slipway.DifferenceState
		want   string
	}{
		{[]slipway.DifferenceState{slipway.DifferenceWaiting, slipway.DifferenceReady, slipway.DifferenceFailed}, "0 done, 3 more no longer planned, nothing to do"},
		{[]slipway.DifferenceState{slipway.DifferenceRunning, slipway.DifferenceDeferred}, "1 done, 4 more no longer planned, nothing to do"},
	} {
		for i, state := range step.states {
			worker := status.Nodes[i+1].Address
			status.Plan = append(status.Plan[:i], slipway.Difference{ID: worker, Node: worker, State: state})
		}
		p.update(&status, now)
		p.update(&slipway.ClusterStatus{Nodes: status.Nodes}, now)
		now = now.Add(tallyEvery)
		if p.tick(now); !strings.Contains(out.String(), step.want) {
			t.Errorf("no %q in:\n%s", step.want, &out)
		}
	}
}

func TestARareFailureShowsAmongCommonOnes(t *testing.T) {
	status := fleetInRollout(5000)
	for i := range status.Plan {
		status.Plan[i].Error += " " + status.Plan[i].Node
	}
	status.Plan[99].Error = "the disk is full"
	var plan page
	plan.plan(&status)
	if text := plan.String(); !strings.Contains(text, "the disk is full") || !strings.Contains(text, "and 94 more like") {
		t.Errorf("the plan is:\n%s", text)
	}

	for i := range 99 {
		status.Plan[i].State = slipway.DifferenceRetrying
	}
	var out strings.Builder
	newProgress(newConsole(&out), time.Now()).update(&status, time.Now())
	if text := out.String(); !strings.Contains(text, "the disk is full") || strings.Count(text, "trying again") != maxListed {
		t.Errorf("the progress is:\n%s", text)
	}
}

// fleetInRollout has one control plane, and a hundred workers that fail.
func fleetInRollout(moved int) (status slipway.ClusterStatus) {
	for i := range 5000 {
		name := fmt.Sprint("node", i)
		status.Nodes = append(status.Nodes, slipway.NodeStatus{Address: name, Name: name, ControlPlane: i == 0})
		if i > 0 && i <= 100 {
			status.Plan = append(status.Plan, slipway.Difference{
				ID: "connect/" + name, Operation: "node-connect", Summary: "connect to " + name, Node: name, State: slipway.DifferenceFailed, Error: "no route to host",
			})
		}
		d := slipway.Difference{ID: name, Operation: "kubelet-restart", Summary: "update kubelet on " + name, Node: name, State: slipway.DifferenceWaiting}
		if i < moved+100 {
			d.State = slipway.DifferenceRunning
		}
		if i >= moved {
			status.Plan = append(status.Plan, d)
		}
	}
	return status
}
