package dashboard

import (
	"cmp"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
)

type record struct {
	badge
	ID      int64     `json:"id"`
	Summary string    `json:"summary"`
	Reason  string    `json:"reason,omitempty"`
	Error   string    `json:"error,omitempty"`
	Began   time.Time `json:"began,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
}

func (f *facts) history() (records []record) {
	for _, r := range f.records {
		// The further lines are notes, such as what a queue's command printed.
		first, _, _ := strings.Cut(r.Info, "\n")
		summary, reason, _ := strings.Cut(first, ": ")
		records = append(records, record{
			badge: f.recordState(r), ID: r.ID, Summary: shown(cmp.Or(summary, joined(" on ", r.Operation, some(r.Targets)))),
			Reason: shown(reason), Error: shown(r.Error), Began: r.StartAt, Ended: r.EndAt,
		})
	}
	return records
}

func (f *facts) recordState(r slipway.Record) badge {
	switch {
	case r.Status == slipway.RecordCompleted:
		return badge{toneOK, "Done"}
	case r.Error != "":
		return badge{toneBad, "Failed"}
	case r.Status == slipway.RecordCancelled:
		return badge{toneIdle, "Cancelled"}
	case f.leader == "":
		return badge{toneUnknown, "Cut off"}
	}
	return badge{toneBusy, "Running"}
}
