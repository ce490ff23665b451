package localproxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/wait"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	// roundGap lets a burst of changes share one round.
	roundGap = 250 * time.Millisecond
	// recheck is the pause while something is lacking, so that whoever mends it soon reads that it worked.
	recheck = 5 * time.Second
)

// keeper is the loop.
type keeper struct {
	config config.Config
	store  *store.Store
	host   *host
	log    *slog.Logger

	// authority is nil until the store holds a built cluster.
	authority *pki.Authority
	notebook  notebook
	world     plan.World
	scheduler plan.Scheduler
	// generation and refreshed are those that the last round answered.
	generation, refreshed int64
	// lacks is what was last logged; nil before the first round.
	lacks []string
}

func newKeeper(cfg config.Config, s *store.Store, h *host, log *slog.Logger) *keeper {
	k := &keeper{config: cfg, store: s, host: h, log: log}
	// Programs are fetched only once there is an authority.
	secrets := func(ctx context.Context, name service.Secret) ([]byte, error) { return k.authority.Secret(ctx, name) }
	k.world = plan.World{Store: &k.notebook, Nodes: h, Programs: programs{artifact.NewCache(filepath.Join(cfg.StateDir, "artifacts"), secrets), h}}
	return k
}

// keep returns only with an error, that of ctx included.
func (k *keeper) keep(ctx context.Context, interval time.Duration) (err error) {
	if k.notebook.mirror, err = k.store.Mirror(ctx); err != nil {
		return err
	}
	for {
		pause, err := k.round(ctx, interval)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-k.host.Done():
			return fmt.Errorf("the agent has ended: %w", k.host.Err())
		case <-k.host.changed:
		case <-k.notebook.mirror.Changed():
		case <-time.After(pause):
		}
		if err := wait.Sleep(ctx, roundGap); err != nil {
			return err
		}
	}
}

// round observes, decides and runs what is ready. It returns how long the loop may sleep.
func (k *keeper) round(ctx context.Context, interval time.Duration) (time.Duration, error) {
	st, err := k.notebook.mirror.State()
	if err != nil {
		return 0, err
	}
	if st.Cluster == nil || !st.Trust.Exists() {
		k.tell([]string{"the store holds no built cluster; idle until `ckecli apply FILE`"})
		return interval, nil
	}
	if err := k.prepare(ctx, st); err != nil {
		return 0, err
	}
	seen := sight{authorityOutage: k.authority.Check(ctx), report: k.host.Report(), now: time.Now()}
	cache := seen.report.Services[service.NodeDNS]
	if cache.State != service.Running {
		seen.dnsPortTaken = portTaken(cacheAddress)
	}
	seen.kube = findDNSService(ctx, st.Cluster, cache.Healthy)
	p, err := decide(st, k.notebook.read(), seen)
	if err != nil {
		return 0, fmt.Errorf("the stored cluster cannot be used: %w", err)
	}
	if ready := k.scheduler.Admit(p, seen.now); len(ready) > 0 {
		k.runAll(ctx, ready)
		return 0, ctx.Err()
	}

	lacks := outstanding(k.scheduler.Describe(p))
	if len(lacks) == 0 {
		lacks = hostLacks(st, seen, reachClusterDNS(ctx, st.Cluster))
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if k.tell(lacks); len(lacks) > 0 {
		return min(interval, recheck), nil
	}
	return interval, nil
}

// prepare checks all that can refuse the host, and only then claims it.
func (k *keeper) prepare(ctx context.Context, st *state.State) error {
	if err := st.Cluster.Validate(); err != nil {
		return fmt.Errorf("the stored cluster is not valid: %w", err)
	}
	own, err := net.InterfaceAddrs()
	if err != nil {
		return fmt.Errorf("list this host's addresses: %w", err)
	}
	if err := refuseListed(st, own); err != nil {
		return err
	}
	if k.authority == nil {
		if k.authority, err = pki.OpenExisting(ctx, k.store, k.config.KeyFile); err != nil {
			return err
		}
		k.world.Authority = signer{k.authority}
	}
	if st.Generation != k.generation || st.Refresh != k.refreshed {
		k.generation, k.refreshed = st.Generation, st.Refresh
		k.scheduler.Forgive()
		k.notebook.forgetAttempts()
	}
	if k.host.Report().Claimed {
		return nil
	}
	return k.host.Claim(ctx, "")
}

func (k *keeper) runAll(ctx context.Context, operations []plan.Operation) {
	outcomes := make([]error, len(operations))
	var running sync.WaitGroup
	for i, o := range operations {
		running.Go(func() { outcomes[i] = k.run(ctx, o) })
	}
	running.Wait()
	for i, o := range operations {
		k.scheduler.Finish(o.ID, outcomes[i], time.Now())
	}
}

func (k *keeper) run(ctx context.Context, o plan.Operation) error {
	log := k.log.With("operation", o.Name, "summary", o.Summary)
	log.Info("begin", "reason", o.Reason)
	for _, step := range o.Steps {
		err := step.Run(ctx, k.world)
		if failure, ok := errors.AsType[*service.Failure](err); ok {
			log = log.With("log", strings.Join(failure.Log, "\n"))
		}
		if err != nil {
			if ctx.Err() == nil && !errors.Is(err, plan.ErrStale) {
				log.Error("failed", "step", step.Name, "error", err)
			}
			return err
		}
	}
	log.Info("done")
	return nil
}

// tell logs each lack when it appears, and the moment when none is left.
func (k *keeper) tell(lacks []string) {
	for _, lack := range lacks {
		if !slices.Contains(k.lacks, lack) {
			k.log.Warn(lack)
		}
	}
	if len(lacks) == 0 && (k.lacks == nil || len(k.lacks) > 0) {
		k.log.Info("this host reaches Services by name")
	}
	k.lacks = append([]string{}, lacks...)
}

func outstanding(differences []slipway.Difference) (lines []string) {
	for _, d := range differences {
		switch {
		case d.Error != "":
			lines = append(lines, fmt.Sprintf("cannot %s: %s", d.Summary, d.Error))
		case d.WaitsFor != "":
			lines = append(lines, fmt.Sprintf("%s: %s; waits for %s", d.Summary, d.Reason, d.WaitsFor))
		default:
			lines = append(lines, fmt.Sprintf("%s: %s", d.Summary, d.Reason))
		}
	}
	return lines
}
