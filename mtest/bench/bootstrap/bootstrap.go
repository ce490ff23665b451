// Package bootstrap times the way from lab hosts to a cluster of three control planes and two workers:
// by Slipway, by kubeadm, and by units that were written beforehand. Every run has a fresh lab, the same
// programs and the same end condition, and counts only if its cluster then proves to work.
package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/mtest/bench/figure"
)

// A Side is one way to build the cluster.
type Side string

// The sides.
const (
	Floor     Side = "floor"
	Kubeadm   Side = "kubeadm"
	Preloaded Side = "preloaded"
	Empty     Side = "empty"
)

// A builder is a side whose hosts are prepared.
type builder struct {
	// build runs on the clock.
	build func(context.Context) error
	// kubeconfig is called once an API server listens, and must name an administrator.
	kubeconfig func(context.Context) ([]byte, error)
	// dns names cluster DNS's Deployment in kube-system.
	dns string
	// addSpare, if set, runs on a second clock, and between, if set, on neither.
	addSpare, between func(context.Context) error
	// audit, if set, checks at the end that the run was what it claims to be.
	audit func(context.Context) error
}

var sides = map[Side]struct {
	title   string
	prepare func(context.Context, *trial) (builder, error)
}{
	Floor:     {"the floor", prepareFloor},
	Kubeadm:   {"kubeadm", prepareKubeadm},
	Preloaded: {"Slipway, preloaded", preparePreloaded},
	Empty:     {"Slipway, from empty hosts", prepareEmpty},
}

// times holds a side's runs.
type times struct{ built, exited, added figure.Series }

// Compare runs all sides in turn, and judges Slipway against the baselines.
func Compare(ctx context.Context, setup figure.Setup) ([]figure.Check, error) {
	all, err := measure(ctx, setup, Floor, Preloaded, Kubeadm, Empty)
	if err != nil {
		return nil, err
	}
	floor, kubeadm, preloaded, empty := all[Floor], all[Kubeadm], all[Preloaded], all[Empty]
	return []figure.Check{
		figure.Ratio("bootstrap, preloaded: time over the floor's", preloaded.built, floor.built).AtMost(1.25),
		figure.Ratio("bootstrap, preloaded: speed over kubeadm's", kubeadm.built, preloaded.built).AtLeast(3.5),
		figure.Ratio("bootstrap, empty hosts: speed over preloaded kubeadm's", kubeadm.built, empty.built).AtLeast(2),
		figure.Ratio("add a worker: time over kubeadm join's", preloaded.added, kubeadm.added).AtMost(1),
		figure.Of("bootstrap, preloaded: until apply exits", preloaded.exited),
		figure.Of("bootstrap, empty hosts: until apply exits", empty.exited),
	}, nil
}

// Alone runs one side and only reports its times, for tuning.
func (s Side) Alone(ctx context.Context, setup figure.Setup) ([]figure.Check, error) {
	all, err := measure(ctx, setup, s)
	if err != nil {
		return nil, err
	}
	var checks []figure.Check
	for _, series := range []figure.Series{all[s].built, all[s].exited, all[s].added} {
		if len(series.Runs) > 0 {
			checks = append(checks, figure.Of(series.Name, series))
		}
	}
	return checks, nil
}

func measure(ctx context.Context, setup figure.Setup, chosen ...Side) (map[Side]*times, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the lab needs root: run the benchmark with sudo")
	}
	programs, err := supply.Ensure(ctx, supply.Options{KubernetesVersion: lab.DefaultKubernetesVersion})
	if err != nil {
		return nil, err
	}
	stock := stock{Set: programs, bin: setup.Bin}
	if slices.Contains(chosen, Kubeadm) {
		if stock.kubeadmPath, err = supply.Kubeadm(ctx, programs.Versions.Kubernetes); err != nil {
			return nil, fmt.Errorf("get kubeadm: %w", err)
		}
	}
	all := map[Side]*times{}
	for _, side := range chosen {
		seconds := func(what string) figure.Series {
			return figure.Series{Name: sides[side].title + ": " + what, Unit: "s"}
		}
		all[side] = &times{seconds("until the cluster is ready"), seconds("until the last command exits"), seconds("until an added worker is Ready")}
	}
	for run := 1; run <= setup.Runs; run++ {
		for _, side := range chosen {
			name := fmt.Sprintf("%s-%d", side, run)
			err := withTrial(ctx, setup, stock, name, func(t *trial) error { return t.measure(ctx, side, all[side]) })
			if err != nil {
				return nil, fmt.Errorf("%s, run %d: %w", side, run, err)
			}
		}
	}
	return all, nil
}

func (t *trial) measure(ctx context.Context, side Side, into *times) error {
	began := time.Now()
	b, err := sides[side].prepare(ctx, t)
	if err != nil {
		return fmt.Errorf("prepare the hosts: %w", err)
	}
	api := newAPI(t, b.kubeconfig)
	defer api.close()
	built, exited, err := t.clock(ctx, b.build, api.clusterReady(b.dns))
	if err != nil {
		return err
	}
	t.setup.Logf("%s: ready after %.1f s, last command done after %.1f s; all with preparation %.0f s",
		t.name, built.Seconds(), exited.Seconds(), time.Since(began).Seconds())
	t.keepProcessorTimes(ctx)
	if err := t.verify(ctx); err != nil {
		return err
	}
	into.built.Add(built.Seconds())
	into.exited.Add(exited.Seconds())

	if b.between != nil {
		if err := b.between(ctx); err != nil {
			return err
		}
	}
	if b.addSpare != nil {
		added, exited, err := t.clock(ctx, b.addSpare, []condition{api.nodesReady(t.hosts(lab.Spare))})
		if err != nil {
			return fmt.Errorf("add a worker: %w", err)
		}
		t.setup.Logf("%s: added worker Ready after %.1f s, command done after %.1f s", t.name, added.Seconds(), exited.Seconds())
		if err := t.verifyDNS(ctx, t.hosts(lab.Spare)); err != nil {
			return err
		}
		into.added.Add(added.Seconds())
	}
	if b.audit != nil {
		return b.audit(ctx)
	}
	return nil
}
