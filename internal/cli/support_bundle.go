package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/support"
)

const maxSupportLines = 100_000

type supportOptions struct {
	nodes           []string
	maxNodes, lines int
	daemonUnit      string
	timeout         time.Duration
}

func (a *app) supportBundle() *cobra.Command {
	c := &cobra.Command{
		Use: "support-bundle [FILE|-]", Short: "Write an archive for diagnosing the cluster, without its secrets", Args: arguments(0, 1),
		Long: "Write a tar.gz with the status, the history, the cluster file, and the units and journals of some nodes.\n" +
			"Keys, passwords and tokens are taken out. Names and addresses stay, so read it before you pass it on.",
		Example: "  ckecli support-bundle\n  ckecli support-bundle trouble.tar.gz --node cp1,w17 --lines 10000",
	}
	var o supportOptions
	flags := c.Flags()
	flags.StringSliceVar(&o.nodes, "node", nil, "collect from these `NODES` alone (default: the control planes, then nodes in trouble, then others)")
	flags.IntVar(&o.maxNodes, "max-nodes", 20, "without --node, collect from at most `N` nodes")
	flags.IntVarP(&o.lines, "lines", "n", 2000, "take the last `N` entries of each journal")
	flags.StringVar(&o.daemonUnit, "daemon-unit", "", "the daemon's systemd `unit` on the control host (default cke.service, or an instance's)")
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "after this long, write what has been collected")
	c.MarkFlagsMutuallyExclusive("node", "max-nodes")
	_ = c.RegisterFlagCompletionFunc("node", a.completeNodes) // The flag exists.
	c.RunE = func(c *cobra.Command, args []string) error {
		switch {
		case o.maxNodes < 0:
			return fmt.Errorf("--max-nodes must not be negative, but is %d", o.maxNodes)
		case o.lines < 1 || o.lines > maxSupportLines:
			return fmt.Errorf("--lines must be from 1 to %d, but is %d", maxSupportLines, o.lines)
		case o.timeout <= 0:
			return fmt.Errorf("--timeout must be above zero, but is %s", o.timeout)
		case len(args) > 0 && args[0] == "":
			return errors.New("the file's name is empty; give one, or leave it out")
		}
		return a.writeSupportBundle(c.Context(), append(args, supportFileName())[0], o)
	}
	return c
}

func supportFileName() string { return support.Name(time.Now()) + ".tar.gz" }

func (a *app) writeSupportBundle(ctx context.Context, path string, o supportOptions) error {
	if _, onTerminal := terminal(a.stdout); onTerminal && path == standardStream {
		return errors.New("an archive is not for a terminal; name a file, or use a pipe")
	}
	out, name, err := a.createNew(path)
	if err != nil {
		return err
	}
	defer out.Discard()
	counted := &byteCounter{w: out}
	gaps, err := a.collectSupport(ctx, counted, o)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return err
	case path != standardStream && !a.files.Missing(path):
		return fmt.Errorf("%s was made meanwhile, and was left alone; choose another name", path)
	}
	if err := out.Commit(); err != nil {
		return err
	}
	for _, gap := range gaps[:min(len(gaps), maxListed)] {
		a.line(markWarning, "not collected: %s: %s", gap.What, gap.Why)
	}
	if more := len(gaps) - maxListed; more > 0 {
		a.line(markWarning, "and %d more; see missing.txt in the archive", more)
	}
	a.line(markDone, "wrote %s (%s); it holds names, addresses and logs, so read it before you pass it on", name, byteSize(counted.n))
	return nil
}

// collectSupport fails only for a mistake of the user's, or if w does. Without the store, the daemon's journal may still say why.
func (a *app) collectSupport(ctx context.Context, w io.Writer, o supportOptions) ([]support.Gap, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("the %s of --timeout ran out", o.timeout))
	defer cancel()
	scrubber := redact.NewScrubber()
	scrubber.Learn(cfg.Password, cfg.TLSKey)
	c := &supportCollector{options: o, scrubber: scrubber, bundle: support.NewBundle(w, scrubber, printable, time.Now())}
	if o.daemonUnit == "" {
		c.options.daemonUnit = daemonUnitOf(cfg)
	}
	var mistake error
	err = a.withStoreAt(limited, cfg, func(s *session) (err error) {
		if c.st, err = s.readCluster(limited); err == nil {
			c.session = s
			mistake = c.collect(limited)
		}
		return err
	})
	if mistake != nil {
		return nil, mistake
	}
	if err != nil {
		c.bundle.Miss("the cluster, and its secrets to search the daemon's journal for", support.Cause(limited, err))
		c.bundle.AddDaemon(ctx, c.options.daemonUnit, o.lines)
	}
	return c.bundle.Close()
}

// daemonUnitOf goes by the state folders that the packaged units have.
func daemonUnitOf(cfg config.Config) string {
	if filepath.Base(filepath.Dir(cfg.StateDir)) == "cke-instances" {
		return "cke@" + filepath.Base(cfg.StateDir) + ".service"
	}
	return "cke.service"
}
