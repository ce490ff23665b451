package cli

import (
	"strings"

	"github.com/slipway-k8s/slipway"
)

// samplesShown is how many differences stand for more than maxListed of their sort.
const samplesShown = 5

// sortOf is what a fleet's differences have in common by the thousand.
type sortOf struct {
	operation string
	state     slipway.DifferenceState
	// failure is the error without the node's address.
	failure string
}

func sortOfDifference(d slipway.Difference) sortOf {
	return sortOf{d.Operation, d.State, strings.ReplaceAll(d.Error, d.Node, "")}
}

// folder keeps a fleet's plan readable. It never hides a diff, an outage, a loss or an error of another kind.
type folder struct {
	total, met map[sortOf]int
	first      map[sortOf]string
	folded     bool
}

func foldable(d slipway.Difference) bool {
	return d.Diff == "" && d.Destructive == "" && d.Outage == ""
}

func newFolder(plan []slipway.Difference) *folder {
	f := &folder{total: map[sortOf]int{}, met: map[sortOf]int{}, first: map[sortOf]string{}}
	for _, d := range plan {
		if s := sortOfDifference(d); foldable(d) {
			if f.total[s]++; f.total[s] == 1 {
				f.first[s] = d.Summary
			}
		}
	}
	return f
}

// fold reports whether a difference is left out. The first of a sort that is gets a line for all.
func (f *folder) fold(p *page, d slipway.Difference) bool {
	s := sortOfDifference(d)
	if !foldable(d) || f.total[s] <= maxListed {
		return false
	}
	if f.met[s]++; f.met[s] == samplesShown+1 {
		f.folded = true
		p.linef(1, "and %d more like: %s", f.total[s]-samplesShown, f.first[s])
	}
	return f.met[s] > samplesShown
}
