package idle

import (
	"slices"

	"github.com/slipway-k8s/slipway/mtest/bench/figure"
)

// quantity is something of the daemon's that must not grow.
type quantity struct {
	name, metric, unit string
	// scale is how many of the metric's units make one of ours.
	scale float64
	// tolerance is the rise that counts as noise.
	tolerance float64
}

const mebibyte = 1 << 20

var quantities = []quantity{
	// The collector sets its next goal by what it has found alive, so the goal shows a leak without the saw-tooth of garbage.
	{name: "heap goal", metric: "go_memstats_next_gc_bytes", unit: "MiB", scale: mebibyte, tolerance: 1},
	{name: "resident memory", metric: "process_resident_memory_bytes", unit: "MiB", scale: mebibyte, tolerance: 4},
	{name: "goroutines", metric: "go_goroutines", scale: 1},
	{name: "open files", metric: "process_open_fds", scale: 1},
}

// growth compares the last third of the samples with the first, each by its lower quartile.
// What a pass or a scrape holds for a moment leaves that alone, and whatever is never given back lifts it.
func (q quantity) growth(samples []sample) figure.Check {
	third := len(samples) / 3
	first, last := q.level("first", samples[:third]), q.level("last", samples[len(samples)-third:])
	return figure.Check{
		Work: "idle: growth of " + q.name, Measured: last.Median() - first.Median(), Unit: q.unit, From: []figure.Series{first, last},
	}.AtMost(q.tolerance)
}

func (q quantity) level(part string, samples []sample) figure.Series {
	level := figure.Series{Name: "the daemon's " + q.name + " in the " + part + " third", Unit: q.unit}
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = s.values[q.metric] / q.scale
	}
	if slices.Sort(values); len(values) > 0 {
		level.Add(values[len(values)/4])
	}
	return level
}
