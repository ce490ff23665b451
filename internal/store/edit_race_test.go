package store

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestAStepIsRecordedOnlyForTheCurrentFile(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, cfg config.Config) {
		s := open(t, cfg)
		first, l := put(ctx, t, s, named("a")), must(s.Campaign(ctx, "one", longTTL))
		step := state.PutUpgrade(state.Upgrade{Origin: "1.34.3"})
		unchanged := must(l.current(ctx, first))
		second := put(ctx, t, s, named("b"))
		if must(s.txn(ctx, unchanged)).Succeeded {
			t.Error("a transaction holds though the file changed after the check")
		}
		if err := l.RecordIfCurrent(ctx, first, step); !errors.Is(err, ErrGenerationMismatch) {
			t.Errorf("for an older file: %v", err)
		}
		testkit.Must(t, s.SetPaused(ctx, true))
		if err := l.RecordIfCurrent(ctx, second, step); !errors.Is(err, ErrPaused) {
			t.Errorf("in a pause: %v", err)
		}
		if must(s.ReadState(ctx)).Upgrade != nil {
			t.Error("a refused step was recorded")
		}
		testkit.Must(t, s.SetPaused(ctx, false))
		testkit.Must(t, l.RecordIfCurrent(ctx, second, step))
		if must(l.Mirror().State()).Upgrade == nil {
			t.Error("the mirror lacks the step")
		}
	})
}

func TestAFileIsCheckedAgainIfAStepComesBetween(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, cfg config.Config) {
		s := open(t, cfg)
		generation, l := put(ctx, t, s, named("a")), must(s.Campaign(ctx, "one", longTTL))
		tooLate := errors.New("the step has begun")
		// Each of these is recorded after a check has passed.
		between := []state.Change{state.PutSettings(state.Settings{Generation: 2}), state.PutUpgrade(state.Upgrade{})}
		_, changed, err := s.PutCluster(ctx, named("b"), PutOptions{Check: func(now *state.State) error {
			if now.Upgrade != nil {
				return tooLate
			}
			next := between[0]
			between = slices.Delete(between, 0, 1)
			return l.RecordIfCurrent(ctx, generation, next)
		}})
		if changed || !errors.Is(err, tooLate) || must(s.GetCluster(ctx)).Generation != generation {
			t.Errorf("changed %t, %v", changed, err)
		}
	})
}
