// Package figure holds what the benchmarks measure, and judges it. A figure is the median of its runs,
// and one with no runs meets no target.
package figure

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// A Benchmark measures one kind of work, and cleans up after itself. With an error it returns the checks that it finished.
type Benchmark func(context.Context, Setup) ([]Check, error)

// Setup is what every benchmark is given.
type Setup struct {
	// Bin is the absolute path of the folder with Slipway's programs.
	Bin string
	// Runs is how often each side of a comparison runs. The sides take turns, so that both meet the same noise.
	Runs int
	// Idle is how long the idle daemon is watched.
	Idle time.Duration
	// Profiles, if set, is a folder for profiles and logs.
	Profiles string
	// Log takes progress, for people.
	Log io.Writer
}

// Logf writes a line of progress.
func (s Setup) Logf(format string, args ...any) { _, _ = fmt.Fprintf(s.Log, format+"\n", args...) }

// Series is one quantity, measured in each run.
type Series struct {
	Name, Unit string
	Runs       []float64
}

// Add records a run.
func (s *Series) Add(value float64) { s.Runs = append(s.Runs, value) }

// Median is NaN if there are no runs.
func (s Series) Median() float64 {
	if len(s.Runs) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(s.Runs))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (s Series) String() string {
	runs := make([]string, len(s.Runs))
	for i, value := range s.Runs {
		runs[i] = number(value)
	}
	return fmt.Sprintf("%s: %s (runs: %s)", s.Name, amount(s.Median(), s.Unit), strings.Join(runs, ", "))
}

// Check is a figure with its target.
type Check struct {
	Work     string
	Measured float64
	Unit     string
	// Target is empty for a figure that is only reported.
	Target string
	Missed bool
	// From is what the figure was worked out from.
	From []Series
}

// Of is the median of a series.
func Of(work string, s Series) Check {
	return Check{Work: work, Measured: s.Median(), Unit: s.Unit, From: []Series{s}}
}

// Ratio is the median of a divided by that of b.
func Ratio(work string, a, b Series) Check {
	return Check{Work: work, Measured: a.Median() / b.Median(), Unit: "×", From: []Series{a, b}}
}

// AtMost sets the target.
func (c Check) AtMost(limit float64) Check { return c.judged("at most", limit, c.Measured <= limit) }

// AtLeast sets the target.
func (c Check) AtLeast(limit float64) Check { return c.judged("at least", limit, c.Measured >= limit) }

func (c Check) judged(relation string, limit float64, holds bool) Check {
	c.Target, c.Missed = relation+" "+amount(limit, c.Unit), !holds || math.IsInf(c.Measured, 0)
	return c
}

func amount(value float64, unit string) string { return strings.TrimSpace(number(value) + " " + unit) }

func number(value float64) string {
	if math.Abs(value) >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
