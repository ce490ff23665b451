// Bench measures Slipway beside its baselines, as docs/performance.md describes. It ends with a table of
// medians and ratios, and exits 1 if a target is missed or a benchmark fails.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/mtest/bench/bootstrap"
	"github.com/slipway-k8s/slipway/mtest/bench/figure"
	"github.com/slipway-k8s/slipway/mtest/bench/fleet"
	"github.com/slipway-k8s/slipway/mtest/bench/idle"
	"github.com/slipway-k8s/slipway/mtest/bench/rivers"
)

type benchmark struct {
	name string
	run  figure.Benchmark
}

var benchmarks = []benchmark{
	{"bootstrap", bootstrap.Compare},
	{"rivers", rivers.Run},
	{"idle", idle.Run},
	{"fleet", fleet.Benchmark},
}

// parts of the benchmarks run only when named, and have no targets.
var parts = []benchmark{
	{"floor", bootstrap.Floor.Alone},
	{"kubeadm", bootstrap.Kubeadm.Alone},
	{"preloaded", bootstrap.Preloaded.Alone},
	{"empty", bootstrap.Empty.Alone},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	setup := figure.Setup{Log: os.Stderr}
	only := flag.String("only", "", "the benchmarks to run, with commas between; all by default")
	flag.StringVar(&setup.Bin, "bin", "bin", "the folder with Slipway's programs")
	flag.IntVar(&setup.Runs, "runs", 3, "how often each side runs")
	flag.DurationVar(&setup.Idle, "idle", 30*time.Minute, "how long the idle daemon is watched")
	flag.StringVar(&setup.Profiles, "profiles", "", "a folder for profiles and logs")
	flag.Parse()
	chosen, err := choose(*only)
	if err != nil {
		return err
	}
	if setup.Runs < 1 {
		return errors.New("-runs must be at least 1")
	}
	if setup.Bin, err = filepath.Abs(setup.Bin); err != nil {
		return err
	}
	if setup.Profiles != "" {
		if setup.Profiles, err = filepath.Abs(setup.Profiles); err != nil {
			return err
		}
		if err := os.MkdirAll(setup.Profiles, 0o755); err != nil {
			return err
		}
	}

	ctx, stop := untilStopped()
	defer stop()
	var checks []figure.Check
	var failures []error
	for _, b := range chosen {
		setup.Logf("== %s", b.name)
		measured, err := b.run(ctx, setup)
		checks = append(checks, measured...)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", b.name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	missed, err := figure.Report(os.Stdout, checks)
	if missed > 0 {
		failures = append(failures, fmt.Errorf("targets missed: %d", missed))
	}
	return errors.Join(append(failures, err, ctx.Err())...)
}

// untilStopped ends when the benchmarks should clean up and return.
func untilStopped() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // Under nohup, the run is meant to outlive its terminal.
		signals = append(signals, syscall.SIGHUP)
	}
	// A hangup also ends whatever the log is piped to, and the next line must not cut the cleanup short.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signal.NotifyContext(context.Background(), signals...)
}

func choose(only string) ([]benchmark, error) {
	if only == "" {
		return benchmarks, nil
	}
	all := slices.Concat(benchmarks, parts)
	var names []string
	for _, b := range all {
		names = append(names, b.name)
	}
	var chosen []benchmark
	for name := range strings.SplitSeq(only, ",") {
		i := slices.Index(names, strings.TrimSpace(name))
		if i < 0 {
			return nil, fmt.Errorf("there is no benchmark %q: choose from %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
