package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

// switchCommands returns enable, disable and is-enabled for the switch at a key.
func (a *app) switchCommands(what, key string, disabled func(*state.State) bool) []*cobra.Command {
	return a.switchOf(what, key, func(ctx context.Context, s *store.Store) (bool, error) {
		st, err := s.ReadState(ctx)
		return err == nil && disabled(st), err
	})
}

func (a *app) switchOf(what, key string, read func(context.Context, *store.Store) (disabled bool, err error)) []*cobra.Command {
	set := func(use, verb string, off bool) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: verb + " " + what, Args: arguments(0, 0),
			RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error { return s.store.SetDisabled(ctx, key, off) }),
		}
	}
	return []*cobra.Command{set("enable", "Enable", false), set("disable", "Disable", true), {
		Use: "is-enabled", Short: "Print whether " + what + " is enabled", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			disabled, err := read(ctx, s.store)
			if err == nil {
				_, err = fmt.Fprintln(a.stdout, !disabled)
			}
			return err
		}),
	}}
}

func (a *app) autoRepair() *cobra.Command {
	c := group("auto-repair", "Switch automatic repair, which repair.auto_repair in the cluster file sets up",
		a.switchCommands("automatic repair", state.AutoRepairDisabledKey, func(st *state.State) bool { return st.AutoRepairDisabled })...)
	c.AddCommand(a.variablesCommands(store.AutoRepairVariables)...)
	return c
}

// queue is what the commands of the two queues need to know of one.
type queue[E state.Entry] struct {
	name     string
	stored   func(*state.State) state.Queue[E]
	reported func(*slipway.ClusterStatus) []E
	underWay func(E) bool
	// parts opens an entry up.
	parts func(*E) (index int64, progress *slipway.QueueProgress)
}

// list returns the entries, nil if there are none, each with the leader's reason if that is about the entry as it is.
func (q queue[E]) list(ctx context.Context, s *session) ([]E, error) {
	st, err := s.store.ReadState(ctx)
	if err != nil {
		return nil, err
	}
	report, err := s.store.BriefReport(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	explained := map[int64]E{}
	for _, e := range q.reported(&report.Status) {
		index, _ := q.parts(&e)
		explained[index] = e
	}
	var entries []E
	for _, stored := range q.stored(st).Entries() {
		e := stored.Entry
		index, progress := q.parts(&e)
		// The report may be of an earlier state, whose reason is no longer true.
		said := explained[index]
		_, reported := q.parts(&said)
		reason := reported.Reason
		if reported.Reason = progress.Reason; reflect.DeepEqual(said, e) {
			progress.Reason = reason
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// edit changes the entries for which change says so, and returns their indexes. With an argument, only the entry of that index is offered.
func (q queue[E]) edit(ctx context.Context, s *session, args []string, change func(*E) bool) (changed []int64, err error) {
	only := int64(-1)
	if len(args) > 0 {
		if only, err = strconv.ParseInt(args[0], 10, 64); err != nil || only < 0 {
			return nil, fmt.Errorf("%q is not an index; `ckecli %s-queue list` shows them", args[0], q.name)
		}
	}
	indexes := map[string]int64{}
	err = s.store.EditEntries(ctx, func(st *state.State) (swaps []state.Swap, err error) {
		found := only < 0 || len(indexes) > 0
		for _, stored := range q.stored(st).Entries() {
			e := stored.Entry
			if index, _ := q.parts(&e); only < 0 || index == only {
				if found = true; change(&e) {
					swap, _ := stored.Becomes(e)
					swaps, indexes[swap.Key] = append(swaps, swap), index
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("%w: the %s queue has no entry %d", store.ErrNotFound, q.name, only)
		}
		return swaps, nil
	}, func(made state.Swap) { changed = append(changed, indexes[made.Key]) })
	return changed, err
}

func (q queue[E]) editCommand(a *app, use, short string, argumentCount int, change func(*E) bool) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: arguments(argumentCount, argumentCount),
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			_, err := q.edit(ctx, s, args, change)
			return err
		}),
	}
}

func (q queue[E]) resetBackOff(a *app) *cobra.Command {
	return q.editCommand(a, "reset-backoff", "Let every entry that backs off try its drain again now", 0, func(e *E) bool {
		_, progress := q.parts(e)
		backsOff := progress.DrainBackOffCount != 0 || !progress.DrainBackOffExpire.IsZero()
		progress.DrainBackOffCount, progress.DrainBackOffExpire = 0, time.Time{}
		// A change to an entry whose command runs would lose that command's result.
		return backsOff && !q.underWay(*e)
	})
}

// noteIfIdle warns when an entry that was just added will not be worked on.
func (q queue[E]) noteIfIdle(ctx context.Context, s *session, st *state.State) {
	if q.stored(st).Disabled {
		s.line(markWarning, "the %s queue is disabled, so nothing happens until `ckecli %[1]s-queue enable`", q.name)
	}
	if st.Paused {
		s.line(markWarning, "the cluster is paused, so nothing happens until `ckecli resume`")
	}
	if _, err := s.store.Leader(ctx); errors.Is(err, store.ErrNoLeader) {
		s.line(markWarning, "no controller is running, so nothing happens until you start `cke` or run `ckecli %s-queue wait`", q.name)
	}
}
