// Package fleet measures the controller on thousands of stand-in nodes: a quiet pass, a rollout, and nodes that hang.
//
// The daemon, its store, the commands, etcd and the API server are the real programs. One size is up at a time,
// so that the large fleet's load does not slow the small one, which would flatter the ratios.
package fleet

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/mtest/bench/figure"
)

const (
	// small and large are the sizes that the targets speak of.
	small, large = 500, 5000
	// mostGrowth is how many times longer the large fleet may take.
	mostGrowth = 12
	// window is --max-concurrent-updates, at every size.
	window = 100
)

var allParts = []string{"quiet", "idle", "rollout", "hang", "join", "stored"}

var (
	sizesFlag      = flag.String("fleet-sizes", fmt.Sprintf("%d,%d", small, large), "the numbers of stand-in nodes")
	partsFlag      = flag.String("fleet-parts", strings.Join(allParts, ","), "what to measure on them; hang and join use the first size, and idle the last")
	podNetworkFlag = flag.Bool("fleet-pod-network", false, "give the stand-ins the built-in pod network")
)

// bench is one run of the benchmark.
type bench struct {
	figure.Setup
	programs supply.Set
	parts    []string
	checks   []figure.Check
	// passes and rollouts hold the times by size, for the ratios.
	passes, rollouts map[int]figure.Series
}

// Benchmark is a figure.Benchmark.
func Benchmark(ctx context.Context, setup figure.Setup) (_ []figure.Check, err error) {
	b := &bench{Setup: setup, parts: strings.Split(*partsFlag, ","), passes: map[int]figure.Series{}, rollouts: map[int]figure.Series{}}
	for _, part := range b.parts {
		if !slices.Contains(allParts, part) {
			return nil, fmt.Errorf("-fleet-parts: there is no part %q: choose from %s", part, strings.Join(allParts, ", "))
		}
	}
	sizes, err := parseSizes(*sizesFlag)
	if err != nil {
		return nil, err
	}
	if b.programs, err = supply.Ensure(ctx, supply.Options{Log: setup.Log}); err != nil {
		return nil, err
	}
	for i, size := range sizes {
		err := b.onSite(ctx, "main", size, func(s *site) error { return b.measure(s, i == len(sizes)-1) })
		if err == nil && i == 0 && b.wants("hang") {
			err = b.compareHanging(ctx, "rollout", size, (*site).rollOutPast)
		}
		if err == nil && i == 0 && b.wants("join") {
			err = b.compareHanging(ctx, "bootstrap", size, (*site).bootstrapPast)
		}
		if err != nil {
			return b.checks, fmt.Errorf("%d nodes: %w", size, err)
		}
	}
	b.compare("quiet pass", b.passes)
	b.compare("kubelet rollout", b.rollouts)
	return b.checks, nil
}

func parseSizes(list string) (sizes []int, err error) {
	for word := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(word)
		if err != nil || size < hangOneIn || size > large {
			return nil, fmt.Errorf("-fleet-sizes: %q is not a number from %d to %d", word, hangOneIn, large)
		}
		sizes = append(sizes, size)
	}
	return sizes, nil
}

func (b *bench) wants(part string) bool { return slices.Contains(b.parts, part) }

func (b *bench) add(checks ...figure.Check) { b.checks = append(b.checks, checks...) }

func (b *bench) compare(work string, times map[int]figure.Series) {
	if len(times[small].Runs) > 0 && len(times[large].Runs) > 0 {
		b.add(figure.Ratio(fmt.Sprintf("%s, %d nodes to %d", work, large, small), times[large], times[small]).AtMost(mostGrowth))
	}
}

// measure builds the cluster once, and runs the chosen parts on it.
func (b *bench) measure(s *site, last bool) error {
	built := s.series("bootstrap", "s")
	took, err := s.bootstrap(s.wholeCluster())
	if err != nil {
		return fmt.Errorf("bootstrap: %w", err)
	}
	s.record(&built, took.Seconds())
	b.add(named(built))
	if err := b.notePeak(s, "the bootstrap"); err != nil {
		return err
	}
	for _, part := range []struct {
		name    string
		applies bool
		run     func(*site) error
	}{
		{"quiet", true, b.quiet},
		{"idle", last, b.idle},
		{"rollout", true, b.rollout},
		{"stored", true, b.stored},
	} {
		if part.applies && b.wants(part.name) {
			if err := part.run(s); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	return nil
}

func (b *bench) notePeak(s *site, work string) error {
	peak := s.series("the daemon's peak memory by the end of "+work, "MiB")
	mebibytes, err := s.peakMemory()
	if err == nil {
		s.record(&peak, mebibytes)
		b.add(named(peak))
	}
	return err
}

func named(s figure.Series) figure.Check { return figure.Of(s.Name, s) }
