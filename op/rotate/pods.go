package rotate

import (
	"context"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway/op/plan"
)

const namedPods = 10

// noteSwitch records the time after which no new pod can get the old key.
func (r rotation) noteSwitch() plan.Step {
	return plan.Step{Name: "note-time", Run: func(ctx context.Context, w plan.World) (err error) {
		progress := r.Progress
		if progress.SwitchedAt, err = w.Rotation.Holders.Now(ctx); err != nil {
			return err
		}
		return r.note(ctx, w, progress)
	}}
}

func (r rotation) restartPods() plan.Step {
	return plan.Step{Name: "restart-pods", Run: func(ctx context.Context, w plan.World) error {
		spared, err := w.Rotation.Holders.RestartPods(ctx, r.Progress.SwitchedAt)
		if err != nil || len(spared) == 0 {
			return err
		}
		if more := len(spared) - namedPods; more > 0 {
			spared = append(spared[:namedPods], fmt.Sprintf("and %d more", more))
		}
		progress := r.Progress
		progress.SparedPods = strings.Join(spared, ", ")
		w.Note("not evicted, since nothing would make them again: " + progress.SparedPods)
		return r.note(ctx, w, progress)
	}}
}
