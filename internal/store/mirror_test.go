package store

import (
	"context"
	"fmt"
	"testing"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestMirrorShowsRecordedChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, ctx context.Context, cfg config.Config) {
		s := open(t, cfg)
		l := must(s.Campaign(ctx, "one", longTTL))
		m := l.Mirror()
		empty := must(m.State())
		changes := []state.Change{state.PutAttempt(state.Attempt{}), state.DeleteMember("0")}
		for i := range 5000 {
			changes = append(changes, member(fmt.Sprint(i)))
		}
		testkit.Must(t, l.Record(ctx, changes...))
		full := must(m.State())
		if len(full.Roster) != 5000 || len(empty.Roster) != 0 {
			t.Fatalf("%d members, and %d in the older snapshot", len(full.Roster), len(empty.Roster))
		}
		receive(ctx, t, m.Changed())

		must(s.client.Put(ctx, "outside the prefix", ""))
		testkit.Must(t, l.Record(ctx, state.DeleteMember("absent")))
		must(s.PinHostKey(ctx, "a", "key"))
		testkit.Must(t, s.SetPaused(ctx, false))
		testkit.Must(t, l.Record(ctx, member("0")))
		if must(m.State()) != full || len(m.Changed()) > 0 {
			t.Error("writes that changed no State were announced")
		}

		if n := must(s.ClearAttempts(ctx)); n != 1 {
			t.Errorf("cleared %d attempts", n)
		}
		testkit.Must(t, s.SetPaused(ctx, true))
		refresh := must(s.RequestRefresh(ctx))
		awaitState(ctx, t, m, func(s *state.State) bool { return s.Refresh >= refresh && s.Paused && len(s.Attempts) == 0 })
		testkit.WantError(t, l.Record(ctx, state.Change{Key: clusterKey}), "outside state/")
	})
}

func TestMirrorSurvivesCompaction(t *testing.T) {
	cfg := embedded(t)
	cfg.Prefix = ""
	ctx, s := testContext(t), open(t, cfg)
	write := func(c state.Change) { must(s.txn(ctx, nil, changeOp(c))) }
	write(member("gone"))
	m := must(s.Mirror(ctx))
	stale := must(s.readAll(ctx))
	write(state.DeleteMember("gone"))
	write(member("new"))
	put(ctx, t, s, named("a"))
	must(s.client.Compact(ctx, etcdRevision(ctx, s)))

	behind := &Mirror{changed: make(chan struct{}, 1), replica: newReplica(), advanced: make(chan struct{})}
	behind.apply(stale)
	go behind.follow(ctx, s, stale.revision, s.readAll)
	for _, m := range []*Mirror{m, behind} {
		if got := awaitState(ctx, t, m, func(s *state.State) bool { return s.Cluster != nil }); len(got.Roster) != 1 || got.Roster["new"].Address == "" {
			t.Errorf("roster: %v", got.Roster)
		}
	}
}

func TestMirrorReportsDamageUntilMended(t *testing.T) {
	ctx, s := testContext(t), open(t, embedded(t))
	l := must(s.Campaign(ctx, "one", longTTL))
	testkit.Must(t, l.Record(ctx, state.Change{Key: member("a").Key, Value: []byte{}}))
	_, err := l.Mirror().State()
	testkit.WantError(t, err, "state/roster/a is damaged")
	testkit.Must(t, l.Record(ctx, member("a")))
	must(l.Mirror().State())
}
