// Package conformance runs Kubernetes' conformance tests against a lab cluster that Slipway builds and keeps.
//
// Each result is saved as it comes, so a run may be killed, and the next does what has not passed.
// Only a test that ran and passed counts, and the summary says when that took more than one try or one build of Slipway.
package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/lab/conformance/testimages"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
)

// KubernetesVersion is the release whose tests the images are made for.
const KubernetesVersion = "1.37.2"

// Options configure Run.
type Options struct {
	// Binary is the path of cke-lab. Slipway's programs lie beside it.
	Binary string
	// Artifacts is as supply.Options.Dir.
	Artifacts string
	// Results is the folder for the results, the JUnit report and the logs.
	Results string
	// Focus is a regular expression for tests to run, whatever their last result. Empty means all that have not passed.
	Focus string
	// Fresh forgets earlier results.
	Fresh bool
	// Keep leaves the lab up.
	Keep bool
	// Parallel is how many tests may run at once.
	Parallel int
	// Out takes the progress and the summary.
	Out io.Writer
}

// Build gets the cluster's programs, and builds the tests and the programs of their images. It needs no root.
func Build(ctx context.Context, artifacts string, log io.Writer) (supply.Set, supply.Suite, error) {
	programs, err := supply.Ensure(ctx, supply.Options{KubernetesVersion: KubernetesVersion, Dir: artifacts, Log: log})
	if err != nil {
		return supply.Set{}, supply.Suite{}, err
	}
	suite, err := supply.EnsureSuite(ctx, programs, testimages.Packages, log)
	return programs, suite, err
}

// Run runs the tests that o asks for, and fails unless they all pass.
func Run(ctx context.Context, o Options) error {
	focus, err := regexp.Compile(o.Focus)
	if err != nil {
		return fmt.Errorf("the focus must be a regular expression, with a backslash before a plain bracket: %w", err)
	}
	if o.Parallel < 1 {
		return fmt.Errorf("--parallel is %d: give at least 1", o.Parallel)
	}
	r := &run{Options: o}
	r.say("== Getting Kubernetes, its tests and the other programs")
	if r.programs, r.suite, err = Build(ctx, o.Artifacts, o.Out); err != nil {
		return err
	}
	all, err := listTests(ctx, r.suite)
	if err != nil {
		return err
	}
	asked := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !focus.MatchString(name) })
	if len(asked) == 0 {
		return fmt.Errorf("none of the %d tests matches %q: `%s --list-conformance-tests` lists them", len(all), o.Focus, r.suite.Tests())
	}
	if err := r.openResults(); err != nil {
		return err
	}
	due := asked
	if o.Focus == "" {
		due = r.results.notPassed(asked)
	}
	if len(due) > 0 {
		err = r.test(ctx, due)
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted: run it again to go on")
	}
	return errors.Join(err, r.conclude(all, asked))
}

// run is one call of Run.
type run struct {
	Options
	programs supply.Set
	suite    supply.Suite
	results  *results
	// id begins the names of this run's logs.
	id string
}

func (r *run) say(format string, args ...any) { _, _ = fmt.Fprintf(r.Out, format+"\n", args...) }

func (r *run) logPath(name string) string { return filepath.Join(r.Results, r.id+"-"+name) }

func (r *run) openResults() (err error) {
	if r.Results, err = filepath.Abs(r.Results); err != nil {
		return err
	}
	if err := os.MkdirAll(r.Results, 0o755); err != nil {
		return err
	}
	build, err := identifyBuild(filepath.Dir(r.Binary))
	if err != nil {
		return err
	}
	r.id = time.Now().UTC().Format("20060102-150405")
	r.results = newResults(filepath.Join(r.Results, resultsFile), r.id, build)
	if r.Fresh {
		return r.results.save()
	}
	return r.results.load()
}

func (r *run) test(ctx context.Context, due []string) (err error) {
	c, err := r.startCluster(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.stop(context.WithoutCancel(ctx), r.Keep)) }()
	for _, b := range batches(due, r.Parallel) {
		r.say("\n== %d %s tests; their output goes to %s", len(b.tests), b.name, r.logPath(b.name+".log"))
		if err := r.runBatch(ctx, c, b); err != nil {
			return err
		}
	}
	return nil
}

// conclude writes the JUnit report and the summary of all runs so far.
func (r *run) conclude(all, asked []string) error {
	report := filepath.Join(r.Results, junitFile)
	if err := r.results.writeJUnit(report, all); err != nil {
		return err
	}
	r.say("\n%sThe JUnit report is %s", r.results.summary(all), report)
	if missed := len(r.results.notPassed(asked)); missed > 0 {
		return fmt.Errorf("%d of the %d tests asked for have not passed", missed, len(asked))
	}
	return nil
}
