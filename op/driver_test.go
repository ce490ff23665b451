package op_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	maxConcurrentUpdates = 4
	maxRounds            = 100
)

// driver is the controller's loop, in rounds: all that the Scheduler admits runs to its end before the next look.
type driver struct {
	*world
	t         *testing.T
	scheduler plan.Scheduler
	memo      plan.Memo
	file      map[string]json.RawMessage
}

// newDriver has testdata/cluster.yml stored, with the given top-level keys replaced, and empty machines.
func newDriver(t *testing.T, keys string) *driver {
	t.Helper()
	base, err := os.ReadFile("testdata/cluster.yml")
	testkit.Must(t, err)
	d := &driver{world: newWorld(), t: t}
	testkit.Must(t, yaml.Unmarshal(base, &d.file))
	d.edit(keys)
	return d
}

func converged(t *testing.T, keys string) *driver {
	t.Helper()
	d := newDriver(t, keys)
	d.converge()
	return d
}

// edited returns the stored file with the given top-level keys replaced.
func (d *driver) edited(keys string) *slipway.Cluster {
	d.t.Helper()
	var replaced map[string]json.RawMessage
	testkit.Must(d.t, yaml.Unmarshal([]byte(keys), &replaced))
	maps.Copy(d.file, replaced)
	text, err := json.Marshal(d.file)
	testkit.Must(d.t, err)
	cluster, _, err := clusterfile.Parse("cluster.yml", text)
	testkit.Must(d.t, err)
	return cluster
}

func (d *driver) edit(keys string) {
	d.t.Helper()
	next := d.edited(keys)
	testkit.Must(d.t, op.CheckChange(d.state, next, true))
	d.store(next)
	d.scheduler.Forgive()
}

func (d *driver) events(lines string) {
	d.t.Helper()
	for line := range strings.Lines(lines) {
		if line = strings.TrimSpace(line); line != "" {
			testkit.Must(d.t, d.happen(line))
		}
	}
}

// decide also checks that the same input gives the same plan, with all that earlier rounds left in the memo or without.
func (d *driver) decide() (*plan.View, *plan.Plan) {
	d.t.Helper()
	input := plan.Input{State: d.state, Seen: d.observe(), Now: d.now, MaxConcurrentUpdates: maxConcurrentUpdates}
	afresh, err := plan.NewView(input)
	testkit.Must(d.t, err)
	input.Memo = &d.memo
	view, err := plan.NewView(input)
	testkit.Must(d.t, err)
	p, twin := op.Decide(view), op.Decide(afresh)
	got, want := op.Status(view, p, d.scheduler.Describe(p), nil), op.Status(afresh, twin, d.scheduler.Describe(twin), nil)
	if !reflect.DeepEqual(got, want) || !p.Until.Equal(twin.Until) {
		d.t.Fatalf("one input gave two plans (-afresh +with the memo):\n%s", cmp.Diff(want, got))
	}
	return view, p
}

func (d *driver) status(earlier ...slipway.Condition) slipway.ClusterStatus {
	d.t.Helper()
	view, p := d.decide()
	return op.Status(view, p, d.scheduler.Describe(p), earlier)
}

type outcome struct {
	plan.Operation
	err error
}

// round takes a minute, which outlasts any back-off.
func (d *driver) round() (outcomes []outcome) {
	d.t.Helper()
	_, p := d.decide()
	for _, o := range d.scheduler.Admit(p, d.now) {
		err := d.runSteps(o)
		d.scheduler.Finish(o.ID, err, d.now)
		outcomes = append(outcomes, outcome{o, err})
	}
	d.now = d.now.Add(time.Minute)
	return outcomes
}

// runSteps stops at the first step that fails. The Scheduler still takes the operation to be running.
func (d *driver) runSteps(o plan.Operation) error {
	d.t.Helper()
	for _, step := range o.Steps {
		d.scheduler.Step(o.ID, step.Name)
		err := step.Run(d.t.Context(), d.ports())
		if d.checkSkew(); err != nil {
			return err
		}
	}
	return nil
}

// run stops when a round has nothing to do, or only repeats the failures of the one before.
func (d *driver) run() (rounds [][]outcome) {
	d.t.Helper()
	var failed map[string]bool
	for range maxRounds {
		outcomes, repeats := d.round(), true
		before := failed
		failed = map[string]bool{}
		for _, o := range outcomes {
			failed[o.ID] = o.err != nil
			repeats = repeats && o.err != nil && before[o.ID]
		}
		if repeats {
			return rounds
		}
		rounds = append(rounds, outcomes)
	}
	d.t.Fatalf("still busy after %d rounds:\n%s", maxRounds, d.roundsText(rounds[maxRounds-4:], true))
	return nil
}

func (d *driver) converge() {
	d.t.Helper()
	var failures []string
	for _, round := range d.run() {
		for _, o := range round {
			if o.err != nil {
				failures = append(failures, fmt.Sprintf("%s: %v\n", o.Summary, o.err))
			}
		}
	}
	if left := d.status().Plan; len(left)+len(failures) > 0 {
		d.t.Fatalf("did not converge cleanly:\n%s%s", strings.Join(failures, ""), planText(left))
	}
}
