package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
)

// mostFindings keeps the top of the page short. The sections below have the rest.
const mostFindings = 6

// verdict answers whether all is well, and if not, what is wrong.
type verdict struct {
	badge
	Detail   string    `json:"detail,omitempty"`
	Findings []finding `json:"findings,omitempty"`
	Omitted  int       `json:"omitted,omitempty"`
}

type condition struct {
	badge
	Type    slipway.ConditionType `json:"type"`
	Reason  string                `json:"reason"`
	Message string                `json:"message,omitempty"`
	Since   time.Time             `json:"since,omitzero"`
}

func (f *facts) conditions() (conditions []condition) {
	for _, c := range f.status.Conditions {
		conditions = append(conditions, condition{badge{conditionTone(c), string(c.Status)}, c.Type, c.Reason, shown(c.Message), c.LastTransitionTime})
	}
	return conditions
}

func conditionTone(c slipway.Condition) tone {
	switch holds := c.Status == slipway.ConditionTrue; {
	case c.Status == slipway.ConditionUnknown:
		return toneUnknown
	case c.Type == slipway.ConditionAvailable && holds:
		return toneOK
	case c.Type == slipway.ConditionAvailable, c.Type == slipway.ConditionFailing && holds:
		return toneBad
	case holds:
		return toneBusy
	case c.Reason != "AsExpected":
		return toneWarn
	}
	return toneOK
}

func (f *facts) beingBuilt() bool {
	return f.condition(slipway.ConditionAvailable).Reason == "NotBuilt"
}

// behind means that the status is of an earlier cluster file.
func (f *facts) behind() bool { return f.status.ObservedGeneration < f.state.Generation }

func (f *facts) verdict(v *view) verdict {
	findings := f.findings(v)
	slices.SortStableFunc(findings, func(a, b finding) int { return byUrgency(a.Tone, b.Tone) })
	worst := toneOK
	if len(findings) > 0 {
		worst = findings[0].Tone
	}
	state, detail := f.judge(worst)
	listed := min(len(findings), mostFindings)
	return verdict{state, shown(detail), findings[:listed], len(findings) - listed}
}

// judge comes to "All is well" only when nothing else can be said.
func (f *facts) judge(worst tone) (state badge, detail string) {
	available := f.condition(slipway.ConditionAvailable)
	switch {
	case f.leader == "":
		return badge{toneUnknown, "No controller leads"}, "Nobody observes or mends the cluster, so its health is unknown. Start `cke`, or look once with `ckecli status -o table`."
	case f.report == nil:
		return badge{toneUnknown, "No status yet"}, f.leader + " leads, but has not reported. If this lasts, read its log."
	case f.stale:
		return badge{toneUnknown, "The status is stale"}, f.leader + " leads, but its next pass is overdue, or its clock is wrong. What follows is the last that it reported. Read its log, and check its clock."
	case !f.observed:
		return badge{toneBad, "The controller cannot work on this cluster"}, f.status.TaskSummary
	case available.Reason == "Unmanaged":
		return badge{toneWarn, "The cluster is unmanaged"}, "Its `management_state` keeps the controller from judging or changing it."
	case available.Status == slipway.ConditionUnknown:
		return badge{toneBad, "The cluster is out of reach"}, capital(available.Message) + "."
	case f.beingBuilt() && worst != toneBad && !f.state.Paused:
		return badge{toneBusy, "The cluster is being built"}, "Now: " + f.status.TaskSummary + "."
	case available.Status != slipway.ConditionTrue:
		return badge{toneBad, "The cluster is not available"}, capital(available.Message)
	case worst == toneBad:
		return badge{toneBad, "The cluster needs attention"}, "It is available: " + available.Message + "."
	case worst == toneWarn || worst == toneUnknown:
		return badge{toneWarn, "Available, with warnings"}, available.Message + "."
	case f.behind():
		return badge{toneBusy, "A change is being read"}, fmt.Sprintf("The status is still that of generation %d.", f.status.ObservedGeneration)
	case worst == toneBusy || !f.status.Converged || f.condition(slipway.ConditionProgressing).Status == slipway.ConditionTrue:
		return badge{toneBusy, "Changes are under way"}, available.Message + ". Now: " + f.status.TaskSummary + "."
	}
	return badge{toneOK, "All is well"}, available.Message + ", and the cluster is " + cmp.Or(f.status.TaskSummary, "converged") + "."
}
