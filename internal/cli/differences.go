package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway"
)

// maxListed is the most entries of one kind in a summary.
const maxListed = 20

// nodeNames holds the names of nodes by address.
type nodeNames map[string]string

func namesOf(status *slipway.ClusterStatus) nodeNames {
	names := make(nodeNames, len(status.Nodes))
	for _, n := range status.Nodes {
		names[n.Address] = n.Name
	}
	return names
}

// describe is "cp1 (10.0.0.1)", or the address if that is all there is.
func (n nodeNames) describe(address string) string {
	if name := n[address]; name != "" && name != address {
		return fmt.Sprintf("%s (%s)", name, address)
	}
	return address
}

func byState(differences []slipway.Difference) map[slipway.DifferenceState][]slipway.Difference {
	in := map[slipway.DifferenceState][]slipway.Difference{}
	for _, d := range differences {
		in[d.State] = append(in[d.State], d)
	}
	return in
}

// statesByUrgency is the order in which people want to hear of differences.
var statesByUrgency = []slipway.DifferenceState{
	slipway.DifferenceFailed, slipway.DifferenceRetrying, slipway.DifferenceRunning,
	slipway.DifferenceReady, slipway.DifferenceWaiting, slipway.DifferenceDeferred,
}

// tally is such as "1 failed, 3 waiting".
func tally(differences []slipway.Difference) string {
	counts := map[slipway.DifferenceState]int{}
	for _, d := range differences {
		counts[d.State]++
	}
	var parts []string
	for _, state := range statesByUrgency {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing to do")
}

// groupWaits gives one line for each thing that is waited for, in the order of the plan.
func groupWaits(differences []slipway.Difference) []string {
	var firsts []slipway.Difference
	sharing := map[string]int{}
	cause := func(d slipway.Difference) string { return cmp.Or(d.WaitsFor, d.Reason) }
	for _, d := range differences {
		if sharing[cause(d)]++; sharing[cause(d)] == 1 {
			firsts = append(firsts, d)
		}
	}
	lines := make([]string, len(firsts))
	for i, d := range firsts {
		lines[i] = d.Summary
		if others := sharing[cause(d)] - 1; others > 0 {
			lines[i] += fmt.Sprintf(" (and %d more)", others)
		}
		var why []string
		if d.Reason != "" {
			why = append(why, d.Reason)
		}
		if d.WaitsFor != "" {
			why = append(why, "waits for "+d.WaitsFor)
		}
		lines[i] += ": " + strings.Join(why, "; ")
	}
	return lines
}

// failure adds the evidence of a difference that failed.
func (p *page) failure(depth int, d slipway.Difference, names nodeNames) {
	if d.Node != "" {
		p.linef(depth, "node:  %s", names.describe(d.Node))
	}
	if d.Step != "" {
		p.linef(depth, "step:  %s", d.Step)
	}
	p.linef(depth, "error: %s", d.Error)
	p.quote(depth, strings.Join(d.Log, "\n"))
}
