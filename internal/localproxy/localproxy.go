// Package localproxy is the program cke-localproxy. On a host outside the cluster it keeps rivers, kube-proxy and
// a DNS cache running, by the same rollout and the same agent as on a node.
//
// It only reads the store, and changes no host but its own. It refuses a host that is a node, and the services
// go on without it.
package localproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"syscall"
	"time"

	welllog "github.com/cybozu-go/log"
	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/cli/logging"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/version"
)

type flags struct {
	config, stateDir string
	interval         time.Duration
	remove           bool
	log              logging.Flags
}

// Run runs the program until ctx ends, and returns its exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var f flags
	command := f.command(ctx, stderr)
	command.SetArgs(append([]string{}, args...)) // With nil, cobra would read os.Args.
	command.SetOut(stdout)
	command.SetErr(stderr)
	if err := command.Execute(); err != nil && (ctx.Err() == nil || f.remove) {
		_, _ = fmt.Fprintln(stderr, "Error:", err)
		return 1
	}
	return 0
}

// Command describes cke-localproxy, for its manual.
func Command() *cobra.Command { return new(flags).command(context.Background(), io.Discard) }

func (f *flags) command(ctx context.Context, stderr io.Writer) *cobra.Command {
	command := &cobra.Command{
		Use:     "cke-localproxy",
		Short:   "Let the programs of a host outside the cluster reach its Services by name",
		Version: version.Version, Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(*cobra.Command, []string) error { return f.run(ctx, stderr) },
	}
	set := command.Flags()
	set.StringVar(&f.config, "config", "", "the `file` that says where the store is (default $CKE_CONFIG, or "+config.DefaultPath+" if it exists)")
	set.StringVar(&f.stateDir, "state-dir", "", "the `folder` of the embedded store, its key and caches (default $CKE_STATE_DIR, or /var/lib/cke)")
	set.DurationVar(&f.interval, "interval", time.Minute, "the longest pause between rounds; a change starts one at once")
	set.BoolVar(&f.remove, "remove", false, "take away all that this program put on the host, and exit")
	f.log.Register(set)
	return command
}

func (f *flags) run(ctx context.Context, stderr io.Writer) error {
	if f.interval <= 0 {
		return fmt.Errorf("--interval must be positive, not %s", f.interval)
	}
	log, err := f.openLog(stderr)
	if err != nil {
		return err
	}
	cfg, err := config.Load(f.config, f.stateDir)
	if err != nil && !f.remove { // A broken file must not keep the services on the host.
		return err
	}
	for _, warning := range cfg.Warnings {
		log.Warn(warning)
	}
	if os.Geteuid() != 0 {
		return errors.New("it must run as root, since it installs systemd units")
	}
	h, err := openHost(ctx, cfg.StateDir, stderr)
	if err != nil {
		return err
	}
	defer h.close()
	if f.remove {
		if err := h.Reset(ctx); err != nil {
			return fmt.Errorf("remove the services: %w", err)
		}
		log.Info("removed the services; take nameserver 127.0.0.1 out of /etc/resolv.conf")
		return nil
	}

	s, err := store.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	return newKeeper(cfg, s, h, log).keep(ctx, f.interval)
}

func (f *flags) openLog(w io.Writer) (_ *slog.Logger, err error) {
	if f.log.File != "" {
		if w, err = welllog.NewFileReopener(f.log.File, syscall.SIGUSR1); err != nil {
			return nil, fmt.Errorf("--logfile: %w", err)
		}
	}
	return f.log.New(w, "cke-localproxy")
}
