// Package rivers measures `cke-node rivers` beside HAProxy. Both get the same backends, checks and load,
// and only bytes that came back unchanged are counted.
package rivers

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/mtest/bench/figure"
)

const (
	// A run gives each proxy several short turns at each load, so that a slow spell of the machine meets all of them.
	// The order rotates, and each of the four proxies takes each place twice.
	turns = 8
	turn  = time.Second
)

// Run is the benchmark.
func Run(ctx context.Context, setup figure.Setup) ([]figure.Check, error) {
	haproxy, err := findHAProxy()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "bench-rivers")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	to, err := startBackends(dir)
	if err != nil {
		return nil, err
	}
	defer to.close()

	// rivers comes first, and its rivals follow.
	sides := []*side{newSide("rivers", riversCommand(setup.Bin, dir, to))}
	for _, t := range tunings {
		sides = append(sides, newSide("HAProxy, "+t.name, haproxyCommand(haproxy, dir, to, t)))
	}
	for run := range setup.Runs {
		setup.Logf("run %d of %d", run+1, setup.Runs)
		if err := compare(ctx, sides); err != nil {
			return nil, err
		}
	}
	return judge(sides[0], sides[1:]), nil
}

// side is one way to proxy, with its figures. rates and costs are laid out like loads.
type side struct {
	name         string
	command      command
	rates, costs []figure.Series
	memory       figure.Series
}

func newSide(name string, c command) *side {
	s := &side{name: name, command: c, memory: figure.Series{Name: name + ": peak resident memory", Unit: "MiB"}}
	for _, l := range loads {
		s.rates = append(s.rates, figure.Series{Name: name + ": " + l.name, Unit: l.unit + "/s"})
		s.costs = append(s.costs, figure.Series{Name: name + ": its own CPU for " + l.name, Unit: "µs/" + l.unit})
	}
	return s
}

// compare adds a run to every side. One process serves all of a side's loads, so its peak covers them all.
func compare(ctx context.Context, sides []*side) error {
	proxies := make([]*proxy, len(sides))
	for i, s := range sides {
		p, err := startProxy(ctx, s.command)
		if err != nil {
			return fmt.Errorf("start %s: %w", s.name, err)
		}
		defer p.stop()
		proxies[i] = p
	}
	for n, l := range loads {
		totals := make([]tally, len(sides))
		for round := range turns {
			for place := range sides {
				i := (place + round) % len(sides)
				if err := totals[i].add(ctx, l, proxies[i]); err != nil {
					return fmt.Errorf("%s through %s: %w", l.name, sides[i].name, err)
				}
			}
		}
		for i, t := range totals {
			sides[i].rates[n].Add(t.work / t.took.Seconds())
			sides[i].costs[n].Add(t.cpuSeconds * 1e6 / t.work)
		}
	}
	for i, p := range proxies {
		status, err := p.process.NewStatus()
		if err != nil {
			return fmt.Errorf("read the memory of %s: %w", sides[i].name, err)
		}
		sides[i].memory.Add(float64(status.VmHWM) / mebibyte)
	}
	return nil
}

// tally sums a proxy's turns at one load.
type tally struct {
	work, cpuSeconds float64
	took             time.Duration
}

func (t *tally) add(ctx context.Context, l load, p *proxy) error {
	before, err := p.process.Stat()
	if err != nil {
		return err
	}
	work, took, err := l.run(ctx, p.address, turn)
	if err != nil {
		return err
	}
	after, err := p.process.Stat()
	t.work, t.took, t.cpuSeconds = t.work+work, t.took+took, t.cpuSeconds+after.CPUTime()-before.CPUTime()
	return err
}

// judge holds rivers against whichever rival is the fastest at each load.
func judge(ours *side, rivals []*side) (checks []figure.Check) {
	for n, l := range loads {
		best := slices.MaxFunc(rivals, func(a, b *side) int { return cmp.Compare(a.rates[n].Median(), b.rates[n].Median()) })
		rate := figure.Ratio(fmt.Sprintf("rivers / HAProxy: %s, %d at a time", l.name, l.clients), ours.rates[n], best.rates[n])
		// New connections have no target. Real clients keep theirs, and begin each with a TLS handshake that costs far more than any proxy.
		if l.lasting {
			rate = rate.AtLeast(0.9)
		}
		checks = append(checks, rate, figure.Ratio("rivers / HAProxy: own CPU for "+l.name, ours.costs[n], best.costs[n]))
	}
	return append(checks, figure.Of(fmt.Sprintf("rivers: peak memory, with up to %d connections", lastingClients), ours.memory).AtMost(20))
}
