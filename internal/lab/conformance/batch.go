package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/lab"
)

const (
	// batchLimit only ends a batch that hangs.
	batchLimit = 6 * time.Hour
	// cleanupLimit is how long interrupted tests get to clean up and report.
	cleanupLimit = 45 * time.Second
)

// A batch is tests that may run together.
type batch struct {
	name     string
	tests    []string
	parallel int
}

// batches puts the tests that need the cluster to themselves last.
func batches(tests []string, parallel int) []batch {
	together, alone := batch{name: "parallel"}, batch{name: "serial", parallel: 1}
	for _, name := range tests {
		if strings.Contains(name, "[Serial]") || strings.Contains(name, "[Disruptive]") {
			alone.tests = append(alone.tests, name)
		} else {
			together.tests = append(together.tests, name)
		}
	}
	together.parallel = min(parallel, len(together.tests))
	return slices.DeleteFunc([]batch{together, alone}, func(b batch) bool { return len(b.tests) == 0 })
}

// focus matches exactly the batch's tests, as ginkgo names them. Without the anchor, matching takes seconds.
func (b batch) focus() string {
	quoted := make([]string, len(b.tests))
	for i, name := range b.tests {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return "^Kubernetes e2e suite (?:" + strings.Join(quoted, "|") + ")$"
}

// runBatch fails only if some test got no result.
func (r *run) runBatch(ctx context.Context, c *cluster, b batch) error {
	log, err := os.Create(r.logPath(b.name + ".log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	report := r.id + "-" + b.name + ".json"
	cmd := c.lab.Command(ctx, r.suite.Runner(), "--procs="+strconv.Itoa(b.parallel), "--focus="+b.focus(),
		"--timeout="+batchLimit.String(), "-v", "--no-color", "--silence-skips", "--output-dir="+r.Results, "--json-report="+report,
		r.suite.Tests(), "--",
		"--kubeconfig="+c.lab.Path(lab.KubeconfigFile), "--kubectl-path="+r.programs.Path("kubectl"), "--provider=skeleton")
	output := io.MultiWriter(log, r.follow(b))
	cmd.Stdout, cmd.Stderr = output, output
	// Ginkgo expects a signal to reach all its processes once, as from a terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = cleanupLimit
	ended := cmd.Run() // A test that fails makes it fail too.

	outcomes, err := readReport(r.logPath(b.name + ".json"))
	if err := errors.Join(err, r.results.record(outcomes)); err != nil || len(outcomes) < len(b.tests) {
		return errors.Join(fmt.Errorf("%d of the %d %s tests are in the suite's report: see %s", len(outcomes), len(b.tests), b.name, log.Name()), ended, err)
	}
	return nil
}
