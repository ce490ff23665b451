package store

import (
	"context"
	"errors"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestAGeneratedClusterIsStoredOnlyWhileItsInputsStand(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	testkit.Must(t, s.PutSetting(ctx, SabakanURL, "file:///machines.json"))
	testkit.Must(t, s.PutSabakanTemplate(ctx, &slipway.Cluster{Name: "dc"}))
	leader := must(s.Campaign(ctx, "one", longTTL))
	generated := func(name string, replaces int64) Generated {
		return Generated{Cluster: &slipway.Cluster{Name: name}, From: must(s.InventorySettings(ctx)), Replaces: replaces, Leader: leader}
	}
	wantConflict := func(why string, g Generated) {
		if _, err := s.PutGenerated(ctx, g); !errors.Is(err, state.ErrConflict) {
			t.Errorf("%s: got %v", why, err)
		}
	}
	stale := generated("a", 0)
	testkit.Must(t, s.SetDisabled(ctx, SabakanDisabledKey, false))
	wantConflict("after a switch", stale)
	if !must(s.PutGenerated(ctx, generated("a", 0))) || must(s.InventorySettings(ctx)).TemplateIsNew {
		t.Fatal("the cluster was not stored with its template's revision")
	}
	wantConflict("over another generation", generated("b", 0))
	leader.Resign()
	wantConflict("as a deposed leader", generated("b", 1))

	testkit.Must(t, s.ForgetCluster(ctx))
	if must(s.InventorySettings(ctx)).Generates() {
		t.Error("a cluster that was reset would be built again")
	}
}

func TestTheLeadersStateIsNoOlderThanTheSettings(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, cfg config.Config) {
		s := open(t, cfg)
		leader := must(s.Campaign(ctx, "one", longTTL))
		for round := range 40 {
			on := round%2 == 0
			testkit.Must(t, s.SetPaused(ctx, on))
			if st := must(leader.StateWith(ctx, must(s.InventorySettings(ctx)))); st.Paused != on {
				t.Fatalf("round %d: paused is %t", round, st.Paused)
			}
			testkit.Must(t, s.SetDisabled(ctx, state.AutoRepairDisabledKey, on))
			if st := must(leader.StateWith(ctx, must(s.InventorySettings(ctx)))); st.AutoRepairDisabled != on {
				t.Fatalf("round %d: auto-repair's switch is %t", round, st.AutoRepairDisabled)
			}
		}
	})
}
