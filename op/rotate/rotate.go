// Package rotate takes the rotations that `ckecli rotate` has asked for through their stages.
//
// It changes only the keys in the store: the other subjects bring those to the nodes. A stage ends when every control
// plane, and every worker that answers, has followed. So a key is trusted before it is used, and trusted until
// nothing that Slipway runs uses it. Trust in the old key ends only after `ckecli rotate finish`.
package rotate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// The reasons of the condition Migrating.
const (
	reasonMoving  = "KeyRotation"
	reasonWaiting = "RotationAwaitsFinish"
)

const finishCommand = "`ckecli rotate finish`"

// rotation is one decision about one rotation.
type rotation struct {
	*plan.View
	state.Rotation
	kind
	name state.KeyKind
}

// Decide adds each rotation's next move. It must follow the decisions about services and resources, and other migrations.
func Decide(v *plan.View, p *plan.Plan) {
	guardNewerCAs(v, p)
	other := ""
	if len(p.Migrations) > 0 {
		other = "another change to end: " + p.Migrations[0].Progress
	}
	for _, name := range slices.Sorted(maps.Keys(v.State.Trust.Rotations)) {
		r := rotation{View: v, Rotation: v.State.Trust.Rotations[name], kind: kinds[name], name: name}
		o, migration := r.operation(), plan.Migration{Reason: reasonMoving, Progress: r.progress()}
		switch err := obstacle(v.Cluster, v.State.Trust, name, v.Now); {
		case r.noun == "":
			o.Problem = "this Slipway does not know that kind of key; use the one that began the rotation"
		case r.Stage == state.StageWaiting && !r.Finish:
			o.Deferred, o.WaitsFor, migration.Reason = true, finishCommand, reasonWaiting
		case name == state.KindCA && switchedMeanwhile(v):
			o.Reason, o.Steps = "the nodes have certificates from the new ones already", []plan.Step{plan.StillWanted(v), r.advance()}
		case err != nil:
			o.Problem = err.Error()
			if r.MayCancel(name) {
				o.Problem += fmt.Sprintf(". `ckecli rotate cancel %s` calls this rotation off", name)
			}
		case !r.Moves() && other != "":
			o.WaitsFor = other
		default:
			o.WaitsFor, o.Settling = r.lag(p)
			if o.WaitsFor == "" && v.Seen.AuthorityOutage != "" {
				o.WaitsFor = "the cluster's keys: " + v.Seen.AuthorityOutage
			}
		}
		p.Add(o)
		p.Migrations = append(p.Migrations, migration)
	}
}

func (r rotation) operation() plan.Operation {
	o := plan.Operation{ID: "rotate/" + string(r.name), Name: "rotate-" + string(r.name), Phase: slipway.PhaseK8sMaintain}
	o.Summary, o.Reason = fmt.Sprintf("rotate %s, step %d of %d", r.title(), r.step(), len(steps)), r.doings[r.Stage]
	o.Steps = []plan.Step{plan.StillWanted(r.View)}
	if r.closing != nil {
		o.Steps = append(o.Steps, r.closing(r)...)
	}
	if r.Stage == state.StageWaiting && r.RestartPods && r.heldByPods {
		// One rotation's evictions serve the other's too.
		o.Steps, o.Claims = append(o.Steps, r.restartPods()), []plan.Claim{{Name: "rotate/pods"}}
	}
	if r.Stage == state.StageSwitching && r.heldByPods {
		o.Steps = append(o.Steps, r.noteSwitch())
		if r.fetchedAnew && r.Progress.SwitchedAt.IsZero() {
			return o
		}
	}
	o.Steps = append(o.Steps, r.advance())
	return o
}

func (r rotation) advance() plan.Step {
	return plan.Step{Name: "advance-keys", Run: func(ctx context.Context, w plan.World) error {
		return w.Rotation.Keys.AdvanceRotation(ctx, r.name, r.Stage)
	}}
}

var steps = []state.Stage{state.StageRequested, state.StageTrusting, state.StageSwitching, state.StageWaiting, state.StageRetiring}

func (r rotation) step() int { return slices.Index(steps, r.Stage) + 1 }

func (r rotation) title() string { return cmp.Or(r.noun, string(r.name)) }

// Progress says how far a rotation has come.
func Progress(name state.KeyKind, r state.Rotation) string {
	return rotation{Rotation: r, kind: kinds[name], name: name}.progress()
}

func (r rotation) progress() string {
	text := fmt.Sprintf("rotating %s, step %d of %d: %s", r.title(), r.step(), len(steps), r.doings[r.Stage])
	switch {
	case r.Stage == state.StageWaiting && !r.Finish:
		text += "; waits for " + finishCommand
	case r.Stage == state.StageSwitching && r.Progress.Secrets > 0:
		text += fmt.Sprintf(" (%d so far)", r.Progress.Secrets)
	}
	return text
}

func (r rotation) note(ctx context.Context, w plan.World, progress state.RotationProgress) error {
	return w.Rotation.Keys.NoteRotation(ctx, r.name, r.Stage, progress)
}
