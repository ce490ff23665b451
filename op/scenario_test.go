package op_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/op/resource"
)

var (
	update    = flag.Bool("update", false, "rewrite what the scenarios expect")
	scenarios = flag.String("scenarios", "testdata", "the folder of scenarios")
)

// TestScenarios plays the files that testdata/README.md describes.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(*scenarios, "*.txtar"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios in %s: %v", *scenarios, err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			play(t, path)
		})
	}
}

func play(t *testing.T, path string) {
	archive, err := txtar.ParseFile(path)
	testkit.Must(t, err)
	want := txtar.Format(archive)
	if len(archive.Files) < 2 || archive.Files[0].Name != "cluster.yml, converged" && archive.Files[0].Name != "cluster.yml, empty" {
		t.Fatal(`a scenario starts with "cluster.yml, converged" or "cluster.yml, empty", and goes on from there`)
	}
	d := newDriver(t, string(archive.Files[0].Data))
	if archive.Files[0].Name == "cluster.yml, converged" {
		d.converge()
	}
	for i := range archive.Files[1:] {
		section := &archive.Files[i+1]
		section.Data = []byte(d.section(section.Name, string(section.Data)))
	}
	if got := txtar.Format(archive); *update {
		testkit.Must(t, os.WriteFile(path, got, 0o644))
	} else if changes := diff.Diff(path, want, "got", got); changes != nil {
		t.Errorf("if the change is right, run the test with -update:\n%s", changes)
	}
}

// section carries one out, and returns what its text should be.
func (d *driver) section(name, text string) string {
	switch name {
	case "world":
		d.events(text)
		return text
	case "edit":
		d.edit(text)
		return text
	case "converge":
		d.converge()
		return ""
	case "plan":
		return planText(d.status().Plan)
	case "round":
		return d.roundsText([][]outcome{d.round()}, true)
	case "run":
		return d.roundsText(d.run(), false)
	case "status":
		return statusText(d.status())
	case "machines":
		return d.machinesText()
	case "versions":
		return d.versionsText()
	case "Nodes":
		return d.nodesText()
	}
	d.t.Fatalf("no such section: %q", name)
	return ""
}

func planText(differences []slipway.Difference) string {
	var text strings.Builder
	for _, d := range differences {
		fmt.Fprintf(&text, "%-8s %s: %s\n", d.State, d.Summary, d.Reason)
		for _, detail := range [][2]string{
			{"waits for ", d.WaitsFor}, {"error: ", d.Error}, {"log: ", strings.Join(d.Log, "\n")},
			{"DESTRUCTIVE: ", d.Destructive}, {"OUTAGE: ", d.Outage}, {"diff: ", changedLines(d.Diff)},
		} {
			for line := range strings.Lines(detail[1]) {
				fmt.Fprintf(&text, "%11s%s%s\n", "", detail[0], strings.TrimSuffix(line, "\n"))
			}
		}
	}
	return cmp.Or(text.String(), "(empty)\n")
}

// changedLines drops a diff's context, so that a new built-in flag does not change every scenario.
func changedLines(unified string) (changed string) {
	for line := range strings.Lines(unified) {
		if line[0] == '+' || line[0] == '-' {
			changed += line
		}
	}
	return changed
}

// roundsText gives each round a paragraph, in which operations that differ only in their node share a line.
func (d *driver) roundsText(rounds [][]outcome, inFull bool) string {
	var text strings.Builder
	number := 0
	for _, round := range rounds {
		var forms []string
		names := map[string][]string{}
		for _, o := range round {
			if !inFull && o.err == nil && (strings.HasPrefix(o.Name, "program-") || strings.HasSuffix(o.Name, "-confirm")) {
				continue
			}
			form, name := o.Summary, ""
			if h := d.hosts[o.Address]; h != nil {
				form, name = strings.Replace(form, h.name, "\x00", 1), h.name
			} else if o.Name == "resource-apply" {
				form, name = "apply \x00", strings.TrimPrefix(form, "apply ")
			}
			if o.err != nil {
				form += fmt.Sprintf(" FAILS: %v", o.err)
			}
			if names[form] == nil {
				forms = append(forms, form)
			}
			names[form] = append(names[form], name)
		}
		for i, form := range forms {
			label := ""
			if i == 0 {
				number++
				label = fmt.Sprintf("%d.", number)
			}
			list := strings.Join(names[form], ", ")
			if form == "apply \x00" && len(names[form]) == len(resource.Refs()) {
				list = "all built-in objects"
			}
			fmt.Fprintf(&text, "%-4s%s\n", label, strings.Replace(form, "\x00", list, 1))
		}
	}
	return cmp.Or(text.String(), "(nothing)\n")
}

func statusText(status slipway.ClusterStatus) string {
	// The count of further tasks would change with every new program.
	task, _, _ := strings.Cut(status.TaskSummary, ", and ")
	text := fmt.Sprintf("%s, phase %s: %s\n", status.State, status.Phase, task)
	for _, c := range status.Conditions {
		text += fmt.Sprintf("%s=%s (%s)\n", c.Type, c.Status, c.Reason)
	}
	return text
}

// machinesText tells what is really there, whatever the controller can see of it.
func (d *driver) machinesText() (text string) {
	byNumber := func(a, b string) int { return netip.MustParseAddr(a).Compare(netip.MustParseAddr(b)) }
	for _, address := range slices.SortedFunc(maps.Keys(d.hosts), byNumber) {
		h := d.hosts[address]
		facts := []string{fmt.Sprintf("%d services", len(h.units))}
		note := func(holds bool, fact string) {
			if holds {
				facts = append(facts, fact)
			}
		}
		_, enrolled := d.state.Roster[address]
		note(!h.claimed, "unclaimed")
		note(!enrolled, "not in the roster")
		if m := d.etcd.find(address); m != nil {
			facts = append(facts, fmt.Sprintf("etcd member %d", m.ID))
			note(m.Learner, "learner")
		}
		note(h.etcdData != 0, "etcd data")
		note(h.kept > 0, fmt.Sprintf("%d kept", h.kept))
		note(h.healthy(service.APIServer), "serves the API")
		text += fmt.Sprintf("%s: %s\n", h.name, strings.Join(facts, ", "))
	}
	return text
}

func (d *driver) nodesText() (text string) {
	for _, name := range slices.Sorted(maps.Keys(d.kube.nodes)) {
		node := d.kube.nodes[name]
		text += strings.TrimSpace(name+" "+node.PodCIDR) + "\n"
		if node.Unschedulable {
			text += "  cordoned\n"
		}
		for _, key := range slices.Sorted(maps.Keys(node.Marks.Labels)) {
			text += fmt.Sprintf("  label %s=%s\n", key, node.Marks.Labels[key])
		}
		for _, key := range slices.Sorted(maps.Keys(node.Marks.Annotations)) {
			text += fmt.Sprintf("  annotation %s=%s\n", key, node.Marks.Annotations[key])
		}
		for _, taint := range node.Marks.Taints {
			text += fmt.Sprintf("  taint %s\n", taint.ToString())
		}
	}
	return text
}
