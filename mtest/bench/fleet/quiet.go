package fleet

import (
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/mtest/bench/figure"
)

const (
	passesInRun = 10
	// passPause keeps the passes apart at every size, as real quiet ones are. Back to back, a small fleet's would run from the CPU's cache.
	passPause = time.Second
	// idleTime is the daemon's default --interval, so it holds one pass.
	idleTime = time.Minute
)

// quiet starts a new daemon for each run, whose peak memory then covers connecting, quiet passes and a refresh.
func (b *bench) quiet(s *site) error {
	takeover, pass, refresh := s.series("a new daemon connects and finds nothing to do", "s"), s.series("quiet pass", "s"), s.series("refresh of every node", "s")
	memory, written := s.series("the daemon's peak memory when quiet", "MiB"), s.series("writes in quiet passes", "")
	var mostWritten float64
	for range b.Runs {
		err := s.measure("takeover", &takeover, s.restart)
		if err == nil {
			err = s.quietPasses(&pass, &written)
		}
		if err == nil {
			err = s.measure("refresh", &refresh, s.refresh)
		}
		if err != nil {
			return err
		}
		peak, err := s.peakMemory()
		if err != nil {
			return err
		}
		s.record(&memory, peak)
		mostWritten = max(mostWritten, written.Runs[len(written.Runs)-1])
	}
	b.passes[len(s.Nodes)] = pass
	noWrites := named(written)
	noWrites.Measured = mostWritten // A median would hide one bad run.
	b.add(named(takeover), named(pass).AtMost(2), named(memory).AtMost(1536), noWrites.AtMost(0), named(refresh))
	return nil
}

func (s *site) measure(work string, series *figure.Series, run func() (time.Duration, error)) error {
	defer s.profile(work)()
	took, err := run()
	if err != nil {
		return fmt.Errorf("%s: %w", work, err)
	}
	s.record(series, took.Seconds())
	return nil
}

func (s *site) restart() (time.Duration, error) {
	s.stopDaemon()
	began := time.Now()
	if err := s.startDaemon(); err != nil {
		return 0, err
	}
	err := s.awaitConverged(began)
	return time.Since(began), err
}

// quietPasses takes the mean of some passes from the daemon's own metric.
func (s *site) quietPasses(pass, written *figure.Series) error {
	defer s.profile("quiet")()
	// The first status that says converged may be followed by one that has learnt more.
	if err := s.causePass(0); err != nil {
		return err
	}
	counted, err := s.countWrites()
	if err != nil {
		return err
	}
	const seconds, passes = "cke_pass_duration_seconds_sum", "cke_pass_duration_seconds_count"
	before, err := s.metrics(seconds, passes)
	for i := 1; i <= passesInRun && err == nil; i++ {
		err = s.causePass(i)
	}
	if err != nil {
		return err
	}
	after, err := s.metrics(seconds, passes)
	if err != nil {
		return err
	}
	s.record(pass, (after[seconds]-before[seconds])/(after[passes]-before[passes]))
	count, err := s.writesSince(counted)
	s.record(written, float64(count))
	return err
}

func (s *site) causePass(i int) error {
	if err := s.pause(passPause); err != nil {
		return err
	}
	began := time.Now()
	s.Nodes[i%len(s.Nodes)].Repeat()
	return s.awaitConverged(began)
}

// refresh asks for what `ckecli apply` asks for, and waits until the controller has had every node's answer.
func (s *site) refresh() (time.Duration, error) {
	probes, began := s.Probes(), time.Now()
	if _, err := s.store.Put(s.ctx, refreshKey, ""); err != nil {
		return 0, err
	}
	err := s.awaitStatus("not every node was probed", func(status slipway.ServerStatus) bool {
		return s.Probes()-probes >= int64(len(s.Nodes)) && status.Phase == slipway.PhaseCompleted && status.Timestamp.After(began)
	})
	return time.Since(began), err
}

// idle runs once, since it takes a minute and has no target.
func (b *bench) idle(s *site) error {
	defer s.profile("idle")()
	const cpuMetric, goroutinesMetric = "process_cpu_seconds_total", "go_goroutines"
	before, err := s.metrics(cpuMetric)
	if err == nil {
		err = s.pause(idleTime)
	}
	if err != nil {
		return err
	}
	after, err := s.metrics(cpuMetric, goroutinesMetric)
	if err != nil {
		return err
	}
	load, goroutines := s.series("the idle daemon's share of a core", "%"), s.series("its goroutines", "")
	s.record(&load, 100*(after[cpuMetric]-before[cpuMetric])/idleTime.Seconds())
	s.record(&goroutines, after[goroutinesMetric])
	b.add(named(load), named(goroutines))
	return nil
}
