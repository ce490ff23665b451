package dashboard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
)

const (
	// mostListed bounds each list but that of the nodes.
	mostListed = 50
	// mostAlike is how many differences of one sort are listed each by itself. More share one item.
	mostAlike = 3
)

var statesByUrgency = []slipway.DifferenceState{
	slipway.DifferenceFailed, slipway.DifferenceRetrying, slipway.DifferenceRunning,
	slipway.DifferenceReady, slipway.DifferenceWaiting, slipway.DifferenceDeferred,
}

var stateTones = map[slipway.DifferenceState]tone{
	slipway.DifferenceFailed: toneBad, slipway.DifferenceRetrying: toneWarn, slipway.DifferenceRunning: toneBusy,
	slipway.DifferenceReady: toneBusy, slipway.DifferenceWaiting: toneIdle, slipway.DifferenceDeferred: toneIdle,
}

func stateRank(s slipway.DifferenceState) int { return slices.Index(statesByUrgency, s) }

func stateBadge(s slipway.DifferenceState) badge {
	return badge{cmp.Or(stateTones[s], toneUnknown), capital(string(s))}
}

type planView struct {
	Counts []tally    `json:"counts,omitempty"`
	Items  []planItem `json:"items,omitempty"`
	// Omitted counts the differences that no item stands for.
	Omitted int `json:"omitted,omitempty"`
	// Behind means that the plan is not yet that of the stored cluster file.
	Behind bool `json:"behind,omitempty"`
}

type tally struct {
	badge
	Count int `json:"count"`
}

// planItem leaves out a difference's diff and log, which quote the cluster file and the node.
type planItem struct {
	badge
	ID       string `json:"id"`
	Summary  string `json:"summary"`
	Reason   string `json:"reason,omitempty"`
	WaitsFor string `json:"waitsFor,omitempty"`
	Step     string `json:"step,omitempty"`
	Error    string `json:"error,omitempty"`
	// Cost says what is lost, or stops serving.
	Cost string `json:"cost,omitempty"`
	// Alike counts the further differences that the item stands for.
	Alike int `json:"alike,omitempty"`
}

func newPlanItem(d *slipway.Difference) planItem {
	return planItem{
		badge: stateBadge(d.State), ID: d.ID, Summary: shown(d.Summary), Reason: shown(d.Reason), WaitsFor: shown(d.WaitsFor),
		Step: d.Step, Error: shown(d.Error), Cost: shown(joined("; ", d.Destructive, d.Outage)),
	}
}

// likeness is what a fleet's differences have in common by the thousand.
type likeness struct {
	operation, failure, cost string
	state                    slipway.DifferenceState
}

func (f *facts) likeness(d *slipway.Difference) likeness {
	failure := d.Error
	if failure != "" && d.Node != "" {
		failure = strings.ReplaceAll(strings.ReplaceAll(failure, d.Node, ""), f.nameOf(d.Node), "")
	}
	return likeness{d.Operation, failure, d.Destructive + d.Outage, d.State}
}

func (f *facts) plan() (p planView) {
	p.Behind = f.behind()
	var groups [][]*slipway.Difference
	places, counts := map[likeness]int{}, map[slipway.DifferenceState]int{}
	for i := range f.status.Plan {
		d := &f.status.Plan[i]
		like := f.likeness(d)
		place, met := places[like]
		if !met {
			place, groups = len(groups), append(groups, nil)
			places[like] = place
		}
		groups[place] = append(groups[place], d)
		counts[d.State]++
	}
	for _, s := range statesByUrgency {
		if counts[s] > 0 {
			p.Counts = append(p.Counts, tally{stateBadge(s), counts[s]})
		}
	}
	slices.SortStableFunc(groups, func(a, b []*slipway.Difference) int { return stateRank(a[0].State) - stateRank(b[0].State) })
	for _, group := range groups {
		switch {
		case len(p.Items) >= mostListed:
			p.Omitted += len(group)
		case len(group) > mostAlike:
			item := newPlanItem(group[0])
			item.Alike = len(group) - 1
			p.Items = append(p.Items, item)
		default:
			for _, d := range group {
				p.Items = append(p.Items, newPlanItem(d))
			}
		}
	}
	return p
}
