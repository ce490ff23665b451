package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/lab/supply"
)

// listTests asks the suite for the names of its conformance tests. A dry run reaches no cluster.
func listTests(ctx context.Context, suite supply.Suite) ([]string, error) {
	dir, err := os.MkdirTemp("", "conformance-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	report := filepath.Join(dir, "report.json")
	list := exec.CommandContext(ctx, suite.Tests(), "--ginkgo.dry-run", `--ginkgo.focus=\[Conformance\]`, "--ginkgo.json-report="+report, "--kubeconfig="+os.DevNull)
	if out, err := list.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("list the tests: %w: %s", err, out)
	}
	outcomes, err := readReport(report)
	return slices.Sorted(maps.Keys(outcomes)), err
}

// listImages asks the suite for the images that any of its tests may use.
func listImages(ctx context.Context, suite supply.Suite) ([]string, error) {
	out, err := exec.CommandContext(ctx, suite.Tests(), "--list-images").Output()
	if err != nil {
		return nil, fmt.Errorf("list the tests' images: %w", err)
	}
	return slices.Sorted(strings.FieldsSeq(string(out))), nil
}

// specReport is the part of ginkgo's JSON report on one test that is needed here.
type specReport struct {
	ContainerHierarchyTexts []string
	LeafNodeType            string
	LeafNodeText            string
	State                   string
	RunTime                 time.Duration
	Failure                 struct{ Message string }
}

// readReport returns the outcomes of the tests that came to an end of their own.
func readReport(path string) (map[string]outcome, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var suites []struct{ SpecReports []specReport }
	if err := json.Unmarshal(data, &suites); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	outcomes := map[string]outcome{}
	for _, suite := range suites {
		for _, spec := range suite.SpecReports {
			if state := spec.state(); state != notRun {
				name := strings.Join(append(spec.ContainerHierarchyTexts, spec.LeafNodeText), " ")
				outcomes[name] = outcome{State: state, Seconds: spec.RunTime.Round(time.Millisecond).Seconds(), Message: spec.Failure.Message}
			}
		}
	}
	return outcomes, nil
}

func (s specReport) state() state {
	switch {
	case s.LeafNodeType != "It", s.State == "interrupted", s.State == "pending":
		return notRun
	case s.State == "passed":
		return passed
	case s.State != "skipped":
		return failed
	case s.Failure.Message != "": // Only a test that skips itself gives a reason.
		return skipped
	}
	return notRun
}
