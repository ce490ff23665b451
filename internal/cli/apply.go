package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/server"
)

type applyFlags struct {
	yes, force           bool
	skipPreflight        bool
	timeout              time.Duration
	ifGeneration         *int64
	maxConcurrentUpdates int
}

func (a *app) apply() *cobra.Command {
	var f applyFlags
	c := &cobra.Command{
		Use: "apply FILE", Short: "Store a cluster file, and follow the work until the cluster matches it", Args: arguments(1, 1),
		Long: `Store a cluster file, and follow the work until the cluster matches it.

When no controller is running, this command runs one for as long as it takes. It asks before it
destroys anything, and exits 0 only when the cluster has converged. If it is cut off, run it again.`,
		Example: "  ckecli apply cluster.yml\n  ckecli apply cluster.yml --yes --if-generation 7 --timeout 1h",
	}
	c.Flags().BoolVarP(&f.yes, "yes", "y", false, yesUsage)
	c.Flags().BoolVar(&f.force, "force", false, forceUsage)
	c.Flags().BoolVar(&f.skipPreflight, "skip-preflight", false, "do not check new hosts first, so that no finding stops the command")
	a.strictFlag(c)
	c.Flags().DurationVar(&f.timeout, "timeout", 30*time.Minute, "how long to wait for the cluster to converge")
	c.Flags().IntVar(&f.maxConcurrentUpdates, "max-concurrent-updates", defaultConcurrentUpdates, "the most workers that change at once, when this command runs the controller")
	ifGeneration := c.Flags().Int64("if-generation", 0, "go ahead only if the stored file has this generation; 0 means that none is stored")
	c.RunE = func(c *cobra.Command, args []string) error {
		if c.Flags().Changed("if-generation") {
			f.ifGeneration = ifGeneration
		}
		if f.timeout <= 0 {
			return fmt.Errorf("--timeout must be positive, not %s", f.timeout)
		}
		if f.maxConcurrentUpdates < 1 {
			return fmt.Errorf("--max-concurrent-updates must be at least 1, not %d", f.maxConcurrentUpdates)
		}
		cluster, err := a.loadFile(args[0])
		if err != nil {
			return err
		}
		return a.withStore(c.Context(), func(s *session) error { return s.applyCluster(c.Context(), cluster, f) })
	}
	return c
}

func (s *session) applyCluster(ctx context.Context, cluster *slipway.Cluster, f applyFlags) error {
	st, err := s.store.ReadState(ctx)
	if err != nil {
		return err
	}
	if f.ifGeneration != nil && *f.ifGeneration != generationOf(st) {
		return fmt.Errorf("the stored file is at generation %d, not %d, so nothing was changed; see `ckecli cluster history`", generationOf(st), *f.ifGeneration)
	}
	checked, err := s.checkChange(ctx, st, cluster, f.force)
	if err != nil {
		return err
	}
	// Without the key this command could not take over from a leader, so it had better not begin.
	authority, err := pki.Open(ctx, s.store, s.config.KeyFile)
	if err != nil {
		return err
	}
	if !f.skipPreflight {
		if err := s.checkNewHosts(ctx, checked); err != nil {
			return err
		}
	}
	if err := s.review(ctx, checked, f.yes); err != nil {
		return err
	}
	generation, changed, err := s.commit(ctx, checked)
	if err != nil {
		return err
	}
	if changed {
		s.line(markDone, "stored cluster %s as generation %d", cluster.Name, generation)
	} else {
		s.line(markDone, "cluster %s is stored already, as generation %d", cluster.Name, generation)
	}
	if !st.Trust.Exists() && !authority.InVault(ctx) {
		s.adviseBackup()
	}

	options := s.serverOptions(authority)
	options.MaxConcurrentUpdates = f.maxConcurrentUpdates
	return s.converge(ctx, generation, options, f.timeout)
}

// converge shows the progress towards a generation, and how it ended.
func (s *session) converge(ctx context.Context, generation int64, options server.Options, timeout time.Duration) error {
	options.LeaveQueues = func() bool { return true }
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	progress := newProgress(s.console, time.Now())
	err := s.newFollower(generation, options, progress).run(limited)
	switch {
	case err == nil:
		progress.conclude(time.Now())
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w; run the same command again to resume", errInterrupted)
	case limited.Err() != nil:
		progress.showUnfinished()
		return fmt.Errorf("the cluster has not converged after %s; run the same command again to resume", timeout)
	case errors.Is(err, errFailed), errors.Is(err, errPaused):
		progress.showUnfinished()
	}
	return err
}

func (s *session) adviseBackup() {
	where := "the state folder " + s.config.StateDir
	if !s.config.Embedded() {
		where = fmt.Sprintf("the keys under %s in the external etcd", s.config.Prefix)
	}
	s.line(markWarning, "back up the key file %s and %s: the control planes keep a copy of the store, but without the key file nobody can manage this cluster; for Kubernetes' own data, add `backup` to the cluster file", s.config.KeyFile, where)
}
