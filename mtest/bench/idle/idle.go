// Package idle watches the daemon while it leads a converged cluster of lab hosts. It fails if the daemon
// stops leading or making passes, since a daemon that does nothing costs nothing.
package idle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/slipway-k8s/slipway/internal/wait"
	"github.com/slipway-k8s/slipway/mtest/bench/figure"
)

const (
	scrapeInterval = 15 * time.Second
	// passInterval is the daemon's default.
	passInterval = time.Minute
	startLimit   = 2 * time.Minute
)

// Run is the benchmark. It runs once, for setup.Idle, after a warm-up of a sixth of that.
func Run(ctx context.Context, setup figure.Setup) (checks []figure.Check, err error) {
	if setup.Idle < passInterval {
		return nil, fmt.Errorf("-idle must be at least %s, so that it holds a pass", passInterval)
	}
	c, err := buildCluster(ctx, setup)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.remove()) }()
	client := &http.Client{Transport: &http.Transport{DialContext: c.lab.DialContext}, Timeout: scrapeInterval}
	defer client.CloseIdleConnections()
	if err := awaitLeading(ctx, client); err != nil {
		return nil, c.withLog(err)
	}

	setup.Logf("warming up for %s, then watching for %s", setup.Idle/6, setup.Idle)
	if _, err := watch(ctx, client, setup.Idle/6); err != nil {
		return nil, c.withLog(err)
	}
	agentsBefore, err := c.agents(ctx)
	if err != nil {
		return nil, err
	}
	samples, err := watch(ctx, client, setup.Idle)
	if err = errors.Join(err, saveSamples(setup.Profiles, samples)); err != nil {
		return nil, c.withLog(err)
	}
	agentsAfter, err := c.agents(ctx)
	if err != nil {
		return nil, err
	}
	agents, err := agentLoad(agentsBefore, agentsAfter)
	if err != nil {
		return nil, c.withLog(err)
	}
	if checks, err = judge(samples); err != nil {
		return nil, c.withLog(err)
	}
	return append(checks, agents...), nil
}

func awaitLeading(ctx context.Context, client *http.Client) error {
	for began := time.Now(); ; {
		if _, err := scrape(ctx, client); err == nil || time.Since(began) > startLimit {
			return err
		}
		if err := wait.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

// watch scrapes at the start, and then at every interval that ends within length.
func watch(ctx context.Context, client *http.Client, length time.Duration) (samples []sample, err error) {
	began := time.Now()
	for due := time.Duration(0); due <= length; due += scrapeInterval {
		if err := wait.Sleep(ctx, due-time.Since(began)); err != nil {
			return samples, err
		}
		s, err := scrape(ctx, client)
		if err != nil {
			return samples, fmt.Errorf("after %s: %w", due, err)
		}
		samples = append(samples, s)
	}
	return samples, nil
}

func judge(samples []sample) ([]figure.Check, error) {
	first, last := samples[0], samples[len(samples)-1]
	length := last.at.Sub(first.at)
	passes := last.values[passesMetric] - first.values[passesMetric]
	if passes < float64(length/passInterval/2) {
		return nil, fmt.Errorf("the daemon made only %.0f passes in %s", passes, length.Round(time.Second))
	}
	checks := []figure.Check{
		cpuShare(fmt.Sprintf("idle: the daemon's CPU over %s", length.Round(scrapeInterval)), last.values[cpuMetric]-first.values[cpuMetric], length).AtMost(2),
	}
	for _, q := range quantities {
		checks = append(checks, q.growth(samples))
	}
	return append(checks,
		figure.Check{Work: "idle: growth of series in /metrics", Measured: float64(len(last.values) - len(first.values))},
		figure.Check{Work: "idle: passes", Measured: passes},
		figure.Check{Work: "idle: operations", Measured: last.operations() - first.operations()},
	), nil
}

func cpuShare(work string, cpuSeconds float64, length time.Duration) figure.Check {
	return figure.Check{Work: work, Measured: 100 * cpuSeconds / length.Seconds(), Unit: "% of a core"}
}
