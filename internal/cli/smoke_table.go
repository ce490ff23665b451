package cli

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/smoke"
)

const maxSmokeFindings = 20

var smokeCells = map[smoke.Status]string{smoke.Passed: "ok", smoke.Failed: "FAILED", smoke.NotRun: "not run"}

func smokePage(report *smoke.Report) *page {
	var p page
	nodes := report.Nodes
	if len(nodes) > maxNodeRows {
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n smoke.NodeReport) bool { return n.Checks.Count(smoke.Passed) == len(n.Checks) })
		slices.SortStableFunc(nodes, func(a, b smoke.NodeReport) int {
			return min(b.Checks.Count(smoke.Failed), 1) - min(a.Checks.Count(smoke.Failed), 1)
		})
	}
	shown := nodes[:min(len(nodes), maxNodeRows)]
	if len(shown) > 0 {
		p.table(smokeRows(shown))
	}
	if len(report.Nodes) > maxNodeRows {
		p.linef(0, "%d of %d nodes passed every check. `-o json` lists all.", len(report.Nodes)-len(nodes), len(report.Nodes))
	}
	p.blank()

	for _, r := range report.Cluster {
		if r.Status == smoke.Passed {
			p.linef(0, "%s %s", markDone.symbol, r.Check)
		}
	}
	// A run that was cut short has one reason for all that did not run.
	if report.Error == "" {
		p.smokeOmissions("cluster", report.Cluster)
		for _, n := range shown {
			if n.Checks.Count(smoke.Failed) == 0 {
				p.smokeOmissions(n.Name, n.Checks)
			}
		}
	}
	p.smokeFailures(append([]smoke.NodeReport{{Name: "cluster", Checks: report.Cluster}}, nodes...))

	verdict := "failed"
	if report.Passed {
		verdict = "passed"
	} else if report.Error != "" {
		verdict = "was cut short"
	}
	p.linef(0, "The smoke test %s, on %s in %.1f s: %d passed, %d failed, %d not run.", verdict, count(len(report.Nodes), "node"), report.Seconds,
		report.Count(smoke.Passed), report.Count(smoke.Failed), report.Count(smoke.NotRun))
	return &p
}

func smokeRows(nodes []smoke.NodeReport) [][]string {
	rows := [][]string{{"NODE"}}
	for _, check := range smoke.NodeChecks {
		rows[0] = append(rows[0], strings.ToUpper(string(check)))
	}
	for _, n := range nodes {
		row := []string{n.Name}
		for _, r := range n.Checks {
			row = append(row, smokeCells[r.Status])
		}
		rows = append(rows, row)
	}
	return rows
}

// smokeOmissions explains the first check that did not run, from which any others follow.
func (p *page) smokeOmissions(where string, checks smoke.Results) {
	switch i := slices.IndexFunc(checks, func(r smoke.Result) bool { return r.Status == smoke.NotRun }); {
	case i < 0:
	case checks.Count(smoke.NotRun) == len(checks):
		p.linef(0, "%s %s: not tested: %s", markWarning.symbol, where, checks[0].Reason)
	default:
		p.linef(0, "%s %s: %s: not run: %s", markWarning.symbol, where, checks[i].Check, checks[i].Reason)
	}
}

// smokeFailures gives a remedy once, after the last of the failures in a row that share it.
func (p *page) smokeFailures(places []smoke.NodeReport) {
	type failure struct {
		where string
		smoke.Result
	}
	var failures []failure
	for _, place := range places {
		for _, r := range place.Checks {
			if r.Status == smoke.Failed {
				failures = append(failures, failure{place.Name, r})
			}
		}
	}
	shown := failures[:min(len(failures), maxSmokeFindings)]
	for i, f := range shown {
		p.linef(0, "%s %s: %s: %s", markFailed.symbol, f.where, f.Check, f.Reason)
		if i == len(shown)-1 || shown[i+1].Remedy != f.Remedy {
			p.linef(2, "remedy: %s", f.Remedy)
		}
	}
	if more := len(failures) - len(shown); more > 0 {
		p.linef(0, "%s and %d more; see `-o json`", markFailed.symbol, more)
	}
}
