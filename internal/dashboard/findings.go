package dashboard

import (
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
)

// section is the id of a part of the page.
type section string

const (
	sectionNodes        section = "nodes"
	sectionPlan         section = "plan"
	sectionRollouts     section = "rollouts"
	sectionEtcd         section = "etcd"
	sectionReboots      section = "reboots"
	sectionRepairs      section = "repairs"
	sectionCertificates section = "certificates"
)

// finding is one thing that an operator should know before all else.
type finding struct {
	badge
	Detail string `json:"detail,omitempty"`
	// Section says more, if it is set.
	Section section `json:"section,omitempty"`
}

func newFinding(t tone, label, detail string, where section) finding {
	return finding{badge{t, label}, shown(detail), where}
}

func (f *facts) findings(v *view) []finding {
	var all []finding
	if e := v.Etcd; e.Tone == toneBad || e.Tone == toneWarn {
		all = append(all, newFinding(e.Tone, "etcd: "+lower(e.Label), e.Message, sectionEtcd))
	}
	all = slices.Concat(all, f.nodeFindings(v.Grid.Rows), f.planFindings(), f.otherFindings(),
		v.Reboots.findings("reboot", sectionReboots), v.Repairs.findings("repair", sectionRepairs))
	for _, c := range v.Rollouts.Changes {
		all = append(all, finding{c.badge, c.Detail, sectionRollouts})
	}
	if c := v.Certificates.First; c.Tone == toneBad || c.Tone == toneWarn {
		subject := "the " + c.Name
		if c.onNodes {
			subject = "a certificate on a node"
		}
		all = append(all, newFinding(c.Tone, c.Label+": "+subject, c.Note, sectionCertificates))
	}
	// A newer leader may know of failures that this program does not.
	failing := f.condition(slipway.ConditionFailing)
	if failing.Status == slipway.ConditionTrue && !slices.ContainsFunc(all, func(f finding) bool { return f.Tone == toneBad }) {
		all = append(all, newFinding(toneBad, failing.Reason, failing.Message, ""))
	}
	return all
}

// nodeFindings has one for each kind of trouble that the plan's findings do not tell.
func (f *facts) nodeFindings(rows []nodeRow) (findings []finding) {
	if !f.observed {
		return nil
	}
	var firsts []nodeRow
	names := map[badge][]string{}
	for _, row := range rows {
		if row.badge == nodeFailing || row.badge == nodeRetrying || byUrgency(row.Tone, toneUnknown) > 0 {
			continue
		}
		if names[row.badge] == nil {
			firsts = append(firsts, row)
		}
		names[row.badge] = append(names[row.badge], row.Name)
	}
	for _, first := range firsts {
		alike := names[first.badge]
		label, detail := first.Name+" is "+lower(first.Label), first.Note
		if len(alike) > 1 {
			label, detail = number(len(alike))+" nodes are "+lower(first.Label), some(alike)
		}
		findings = append(findings, newFinding(first.Tone, label, detail, sectionNodes))
	}
	return findings
}

// planFindings has one for each operation that fails, on however many nodes.
func (f *facts) planFindings() (findings []finding) {
	var firsts []*slipway.Difference
	alike := map[likeness]int{}
	for i := range f.status.Plan {
		d := &f.status.Plan[i]
		toldByNode := d.Operation == connectOperation && f.nodes[d.Node] != nil && f.nodes[d.Node].Unknown != ""
		if d.State != slipway.DifferenceFailed && d.State != slipway.DifferenceRetrying || toldByNode {
			continue
		}
		like := likeness{operation: d.Operation, state: d.State}
		if alike[like]++; alike[like] == 1 {
			firsts = append(firsts, d)
		}
	}
	for _, d := range firsts {
		label := stateBadge(d.State).Label + ": " + d.Summary
		if others := alike[likeness{operation: d.Operation, state: d.State}] - 1; others > 0 {
			label += fmt.Sprintf(", and %s more", number(others))
		}
		findings = append(findings, newFinding(stateTones[d.State], shown(label), d.Error, sectionPlan))
	}
	return findings
}

func (f *facts) otherFindings() (findings []finding) {
	if b := f.status.Backup; b != nil && b.Failures > 0 {
		findings = append(findings, newFinding(toneBad, count(b.Failures, "backup has", "backups in a row have")+" failed", b.Error, ""))
	}
	if s := f.status.Sabakan; s != nil && len(s.Refused) > 0 {
		findings = append(findings, newFinding(toneBad, "The inventory was refused", some(s.Refused), ""))
	}
	for _, u := range f.status.UpgradeFindings {
		findings = append(findings, newFinding(toneWarn, "Before the upgrade", u.Message, ""))
	}
	return findings
}

func (q queueView) findings(kind string, where section) (findings []finding) {
	if len(q.Failed) > 0 {
		findings = append(findings, newFinding(toneBad, count(len(q.Failed), kind+" has", kind+"s have")+" failed", some(q.Failed), where))
	}
	if q.Disabled && q.Open > 0 {
		findings = append(findings, newFinding(toneWarn, "The "+kind+" queue is disabled", count(q.Open, "entry waits", "entries wait"), where))
	}
	return findings
}
