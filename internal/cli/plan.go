package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op"
)

// planOutput is what `plan -o json` prints.
type planOutput struct {
	// StoredGeneration is the value for `apply --if-generation`.
	StoredGeneration int64 `json:"stored_generation"`
	// ChangedFields is where the file differs from the stored one. Not every change gives a node something to do.
	ChangedFields   []string                 `json:"changed_fields"`
	Differences     []slipway.Difference     `json:"differences"`
	UpgradeFindings []slipway.UpgradeFinding `json:"upgrade_findings,omitempty"`
}

func (a *app) plan() *cobra.Command {
	c := &cobra.Command{
		Use: "plan [FILE]", Short: "Show what would change, and why, for a file or else the stored one", Args: arguments(0, 1),
		Example: "  ckecli plan cluster.yml\n  ckecli plan --exit-code   # exit 2 if the cluster has drifted",
	}
	format := outputFlag(c, "print the differences for programs", "json")
	a.strictFlag(c)
	withExitCode := c.Flags().Bool("exit-code", false, "exit 2 if FILE is not the stored file, or there is a difference that is not deferred")
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		var file *slipway.Cluster
		if len(args) > 0 {
			if file, err = a.loadFile(args[0]); err != nil {
				return err
			}
		}
		return a.withStore(c.Context(), func(s *session) error {
			due, err := s.showPlan(c.Context(), file, format.value == "json")
			if err == nil && due && *withExitCode {
				return exitDifferences
			}
			return err
		})
	}
	return c
}

// showPlan reports whether apply would store or do anything. file may be nil.
func (s *session) showPlan(ctx context.Context, file *slipway.Cluster, asJSON bool) (due bool, err error) {
	stored, wanted, err := s.statesToPlan(ctx, file)
	if err != nil {
		return false, err
	}
	status, err := s.foresee(ctx, wanted)
	if err != nil {
		return false, err
	}
	var fields []string
	if stored.Cluster != nil {
		if fields, err = changedFields(stored.Cluster, wanted.Cluster); err != nil {
			return false, err
		}
	}
	if asJSON {
		err = writeJSON(s.stdout, planOutput{generationOf(stored), append([]string{}, fields...), append([]slipway.Difference{}, status.Plan...), status.UpgradeFindings}, "  ")
	} else {
		var p page
		if len(fields) > 0 {
			p.linef(0, "The file differs from the stored generation %d in: %s", stored.Generation, strings.Join(fields, ", "))
			p.blank()
		}
		p.upgradeFindings(status.UpgradeFindings)
		p.plan(&status)
		err = p.writeTo(s.stdout)
	}
	if stored.Paused {
		s.line(markWarning, "the cluster is paused, so nothing runs until `ckecli resume`")
	}
	return wanted != stored || slices.ContainsFunc(status.Plan, slipway.Difference.Outstanding), err
}

// statesToPlan refuses what apply would refuse, but only warns of what --force allows: that plan is the one most worth reading.
func (s *session) statesToPlan(ctx context.Context, file *slipway.Cluster) (stored, wanted *state.State, err error) {
	if file == nil {
		stored, err = s.readCluster(ctx)
		return stored, stored, err
	}
	if stored, err = s.store.ReadState(ctx); err != nil {
		return nil, nil, err
	}
	checked, err := s.checkChange(ctx, stored, file, true)
	if err != nil {
		return nil, nil, err
	}
	if err := op.CheckChange(stored, file, false); err != nil {
		s.line(markWarning, "apply would refuse this file: %v", err)
	}
	return stored, checked.result(), nil
}

func (p *page) plan(status *slipway.ClusterStatus) {
	if len(status.Plan) == 0 {
		p.linef(0, "No differences.")
		return
	}
	names, firstWithDiff := namesOf(status), map[string]string{}
	fetches, receivers, destructive := 0, map[string]bool{}, 0
	folder := newFolder(status.Plan)
	for _, d := range status.Plan {
		switch {
		case d.Error == "" && d.Operation == "program-fetch":
			fetches++
			continue
		case d.Error == "" && d.Operation == "program-send":
			receivers[d.Node] = true
			continue
		case d.Destructive != "":
			destructive++
		case folder.fold(p, d):
			continue
		}
		p.difference(d, names)
		if first, seen := firstWithDiff[d.Diff]; seen {
			p.linef(2, "the same diff as for: %s", first)
		} else if d.Diff != "" {
			firstWithDiff[d.Diff] = d.Summary
			p.quote(2, d.Diff)
		}
	}
	var supply []string
	if fetches > 0 {
		supply = append(supply, "fetch "+count(fetches, "program"))
	}
	if len(receivers) > 0 {
		supply = append(supply, "send programs to "+count(len(receivers), "node"))
	}
	if len(supply) > 0 {
		p.linef(0, "%s %s", markDoing.symbol, strings.Join(supply, " and "))
	}
	p.blank()
	p.linef(0, "%s: %s. Destructive: %d.", count(len(status.Plan), "difference"), tally(status.Plan), destructive)
	if folder.folded {
		p.linef(0, "`ckecli plan -o json` lists them all.")
	}
}

func (p *page) difference(d slipway.Difference, names nodeNames) {
	m, suffix := markDoing, ""
	switch d.State {
	case slipway.DifferenceFailed:
		m = markFailed
	case slipway.DifferenceWaiting:
		m = markWaiting
	case slipway.DifferenceDeferred:
		m, suffix = markWaiting, " (deferred)"
	}
	p.linef(0, "%s %s%s", m.symbol, d.Summary, suffix)
	for _, detail := range [][2]string{{"reason", d.Reason}, {"waits for", d.WaitsFor}, {"DESTRUCTIVE", d.Destructive}, {"outage", d.Outage}} {
		if detail[1] != "" {
			p.linef(2, "%s: %s", detail[0], detail[1])
		}
	}
	if d.Error != "" {
		p.failure(2, d, names)
	}
}
