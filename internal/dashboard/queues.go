package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
)

type queueView struct {
	Disabled bool `json:"disabled,omitempty"`
	// Open counts the entries that have not ended, and Failed names the machines of those that ended badly.
	Open    int          `json:"open"`
	Failed  []string     `json:"-"`
	Entries []queueEntry `json:"entries,omitempty"`
	Omitted int          `json:"omitted,omitempty"`
}

type queueEntry struct {
	badge
	Index  int64     `json:"index"`
	Name   string    `json:"name"`
	Work   string    `json:"work,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

// reboots takes the entries from the store, and what they wait for from the leader, if there is one.
func (f *facts) reboots() queueView {
	reasons := map[int64]slipway.RebootEntry{}
	for _, e := range f.status.RebootQueue.Entries {
		reasons[e.Index] = e
	}
	q := queueView{Disabled: f.state.Reboots.Disabled}
	for _, stored := range f.state.Reboots.Entries() {
		e := stored.Entry
		if described := reasons[e.Index]; described.Status == e.Status {
			e.Reason = cmp.Or(described.Reason, e.Reason)
		}
		state := badge{toneIdle, capital(string(e.Status))}
		switch {
		case e.Stage == slipway.StageFailed:
			state = badge{toneBad, "Failed"}
		case e.UnderWay():
			state.Tone = toneBusy
		}
		q.add(queueEntry{state, e.Index, f.nameOf(e.Node), "", e.Reason, e.LastTransitionTime}, e.Status != slipway.RebootCancelled)
	}
	return q.bounded()
}

func (f *facts) repairs() queueView {
	reasons := map[int64]slipway.RepairEntry{}
	for _, e := range f.status.RepairQueue.Entries {
		reasons[e.Index] = e
	}
	q := queueView{Disabled: f.state.Repairs.Disabled}
	for _, stored := range f.state.Repairs.Entries() {
		e := stored.Entry
		if described := reasons[e.Index]; described.Status == e.Status {
			e.Reason = cmp.Or(described.Reason, e.Reason)
		}
		state, work := badge{toneIdle, capital(string(e.Status))}, e.Operation
		switch {
		case e.Deleted:
			state.Label = "Deleted"
		case e.Status == slipway.RepairFailed:
			state.Tone = toneBad
		case e.Status == slipway.RepairSucceeded:
			state.Tone = toneOK
		case e.Status == slipway.RepairProcessing:
			state.Tone, work = toneBusy, fmt.Sprintf("%s, step %d, %s", e.Operation, e.Step, e.StepStatus)
		}
		q.add(queueEntry{state, e.Index, f.nameOf(e.Address), work, e.Reason, e.LastTransitionTime}, !e.Finished() && !e.Deleted)
	}
	return q.bounded()
}

func (q *queueView) add(e queueEntry, open bool) {
	q.Entries = append(q.Entries, e)
	if open {
		q.Open++
	}
	if e.Tone == toneBad {
		q.Failed = append(q.Failed, e.Name)
	}
}

// bounded keeps the entries that matter most: those that failed, those under way, and the next in line.
func (q queueView) bounded() queueView {
	slices.SortStableFunc(q.Entries, func(a, b queueEntry) int { return byUrgency(a.Tone, b.Tone) })
	if len(q.Entries) > mostListed {
		q.Entries, q.Omitted = q.Entries[:mostListed], len(q.Entries)-mostListed
	}
	for i := range q.Entries {
		q.Entries[i].Reason = shown(q.Entries[i].Reason)
	}
	return q
}
