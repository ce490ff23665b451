package store

import (
	"context"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestMarkFollowsWhatMatters(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, cfg config.Config) {
		s := open(t, cfg)
		put(ctx, t, s, named("one"))
		leader := must(s.TryCampaign(ctx, "leader", time.Minute))
		defer leader.Resign()
		mirror := leader.Mirror()
		// mark checks that the store, its export and its mirror agree.
		mark := func() storefile.Mark {
			want := must(s.Mark(ctx))
			_, label, err := s.LabelledExport(ctx)
			testkit.Must(t, err)
			if label.Mark != want {
				t.Fatalf("the export has %+v, and the store %+v", label.Mark, want)
			}
			for mirror.Mark() != want {
				receive(ctx, t, mirror.MarkChanged())
			}
			return want
		}
		must(s.PinHostKey(ctx, "a", "key"))
		must(s.PinHostKey(ctx, "b", "key"))
		pinned := mark()

		must(s.RequestRefresh(ctx))
		testkit.Must(t, leader.BeginRecord(ctx, &slipway.Record{}))
		testkit.Must(t, leader.PublishStatus(ctx, slipway.ServerStatus{}, Report{}))
		if idle := mark(); idle != pinned {
			t.Errorf("merely leading moved the mark from %+v to %+v", pinned, idle)
		}

		testkit.Must(t, s.ReplaceHostKey(ctx, "a", ""))
		if deleted := mark(); deleted == pinned || deleted.Vital != pinned.Vital {
			t.Errorf("a deletion took the mark from %+v to %+v", pinned, deleted)
		}
		put(ctx, t, s, named("two"))
		if stored := mark(); stored.Vital <= pinned.Vital {
			t.Errorf("a new cluster file is not vital: %+v", stored)
		}
	})
}
