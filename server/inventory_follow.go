package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/sabakan"
)

const (
	// inventorySoon is the pause while there is more to do, and both of the periods under --debug-sabakan.
	inventorySoon = 5 * time.Second
	// mostNotes bounds each list in the status. `ckecli sabakan plan` has them all.
	mostNotes = 20
)

// inventory follows the inventory beside the loop, so that a slow answer holds nothing else up.
type inventory struct {
	Options
	// leader is nil under --debug-sabakan.
	leader     *store.Leadership
	retireWait time.Duration
	// seen gives the latest observation, and changed is called when status has.
	seen    func(*state.State) observed.Cluster
	changed func()
	status  atomic.Pointer[slipway.SabakanStatus]
}

// DebugInventory runs only the generator and the choice of repairs, often and without an election, until ctx ends.
func DebugInventory(ctx context.Context, o Options) {
	o = o.withDefaults()
	o.Interval = inventorySoon
	i := &inventory{Options: o, retireWait: inventorySoon, changed: func() {}, seen: func(st *state.State) observed.Cluster {
		seen, _ := look(ctx, o, st) // What is unknown makes the generator wait.
		return seen
	}}
	i.follow(ctx)
}

func (i *inventory) follow(ctx context.Context) {
	settingsChanged := i.Store.WatchInventorySettings(ctx)
	for {
		status, again := i.round(ctx)
		if ctx.Err() != nil {
			return
		}
		i.publish(status)
		pause := i.Interval
		if again {
			pause = min(pause, inventorySoon)
		}
		select {
		case <-ctx.Done():
			return
		case <-settingsChanged:
		case <-time.After(pause):
		}
	}
}

// round returns no status if there is no inventory to follow. again means that the next round may have more to do.
func (i *inventory) round(ctx context.Context) (status *slipway.SabakanStatus, again bool) {
	// The settings come first, since a write fails if any of them has changed since.
	settings, err := i.Store.InventorySettings(ctx)
	if err == nil && settings.URL == "" {
		return nil, false
	}
	var st *state.State
	if err == nil {
		st, err = i.state(ctx, settings)
	}
	switch {
	case err != nil:
		return &slipway.SabakanStatus{Refused: []string{err.Error()}}, true
	case st.Paused:
		return nil, false
	}
	status = &slipway.SabakanStatus{}
	if settings.Generates() {
		again = i.generate(ctx, st, settings, status)
	}
	if st.Cluster != nil && !st.AutoRepairDisabled && st.Constraints.MaximumRepairQueueEntries > 0 && st.Cluster.ManagementState != slipway.Unmanaged {
		if err := i.queueRepairs(ctx, settings, status); err != nil && !slices.Contains(status.Refused, err.Error()) {
			status.Refused = append(status.Refused, err.Error())
		}
	}
	return status, again
}

// state spares a leader reading the whole store.
func (i *inventory) state(ctx context.Context, settings store.InventorySettings) (*state.State, error) {
	if i.leader == nil {
		return i.Store.ReadState(ctx)
	}
	return i.leader.StateWith(ctx, settings)
}

func (i *inventory) generate(ctx context.Context, st *state.State, settings store.InventorySettings, status *slipway.SabakanStatus) (again bool) {
	result, err := generate(ctx, st, settings, func() observed.Cluster { return i.seen(st) }, sabakan.Input{RetireWait: i.retireWait})
	if err == nil && len(result.Changes) > 0 {
		err = i.store(ctx, st, settings, result)
	}
	if errors.Is(err, state.ErrConflict) {
		return true
	}
	status.Refused, status.Waits, status.Warnings = result.Refused, result.Waits, result.Warnings
	if err != nil {
		status.Refused = append(status.Refused, err.Error())
	}
	if _, silent := errors.AsType[noAnswerError](err); !silent {
		i.Monitor.SabakanRan(SabakanRun{At: time.Now(), Successful: len(status.Refused) == 0, WorkersByRole: result.WorkersByRole, UnusedMachines: result.Unused})
	}
	return len(result.Changes)+len(result.Waits) > 0
}

func (i *inventory) store(ctx context.Context, st *state.State, settings store.InventorySettings, result sabakan.Result) error {
	generated := store.Generated{Cluster: result.Cluster, From: settings, Check: op.Recheck(result.Cluster), Leader: i.leader}
	if st.Cluster != nil {
		generated.Replaces = st.Generation
	}
	if changed, err := i.Store.PutGenerated(ctx, generated); !changed {
		return err
	}
	var lines, targets []string
	for _, c := range result.Changes {
		if lines = append(lines, c.String()); c.Address != "" {
			targets = append(targets, c.Address)
		}
	}
	i.record(ctx, "sabakan-generate", targets, lines)
	return nil
}

// queueRepairs judges the machines against the queues as they are at each write.
func (i *inventory) queueRepairs(ctx context.Context, settings store.InventorySettings, status *slipway.SabakanStatus) error {
	variables, err := storedVariables(settings.RepairVariables, "auto-repair")
	if err != nil {
		return err
	}
	machines, err := sabakan.Source(settings.URL).Search(ctx, cmp.Or(variables, &sabakan.DefaultRepairVariables), time.Now())
	for err == nil {
		var st *state.State
		if st, err = i.state(ctx, settings); err != nil || st.Cluster == nil || st.Paused || st.AutoRepairDisabled {
			break
		}
		entries, warnings := repairsFor(machines, st)
		if len(entries) == 0 {
			status.Warnings = append(status.Warnings, warnings...)
			break
		}
		e := entries[0]
		machines = slices.DeleteFunc(machines, func(m sabakan.Machine) bool { return len(m.Spec.IPv4) > 0 && m.Spec.IPv4[0] == e.Address })
		if i.leader != nil {
			err = i.leader.Swap(ctx, st.AddRepair(e)...)
		} else {
			err = i.Store.Enqueue(ctx, func(st *state.State) ([]state.Swap, error) { return st.AddRepair(e), nil })
		}
		if errors.Is(err, state.ErrConflict) {
			return nil // Someone else has added an entry, and the next round sees it.
		} else if err == nil {
			i.record(ctx, "repair-enqueue", []string{e.Address}, []string{fmt.Sprintf("queue a repair of %s: the inventory says that it is %s", e.Address, e.Operation)})
		}
	}
	return err
}

// record tells the log and the history of what has been done.
func (i *inventory) record(ctx context.Context, operation string, targets, lines []string) {
	for _, line := range lines {
		i.Log.Info("done", "operation", operation, "summary", line)
	}
	if i.leader == nil {
		return
	}
	const most = 100
	now := time.Now().UTC()
	// The work is done, whether or not its record is written.
	_ = i.leader.BeginRecord(ctx, &slipway.Record{
		Status: slipway.RecordCompleted, Operation: operation, StartAt: now, EndAt: now,
		Targets: append([]string{}, targets[:min(len(targets), most)]...), Info: strings.Join(firstFew(lines, most), "\n"),
	})
}

func firstFew(lines []string, most int) []string {
	if len(lines) <= most {
		return lines
	}
	return append(slices.Clone(lines[:most]), fmt.Sprintf("and %d more", len(lines)-most))
}

func (i *inventory) publish(status *slipway.SabakanStatus) {
	if status != nil {
		status.Warnings = firstFew(status.Warnings, mostNotes)
	}
	if reflect.DeepEqual(i.status.Swap(status), status) {
		return
	}
	if i.changed(); status == nil {
		return
	}
	for _, line := range slices.Concat(status.Refused, status.Waits, status.Warnings) {
		i.Log.Warn("inventory", "text", line)
	}
}
