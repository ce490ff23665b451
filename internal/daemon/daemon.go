// Package daemon is the program cke: it serves the HTTP API, campaigns, and runs the controller while it leads.
//
// It exits 0 after SIGINT or SIGTERM, having resigned, and 1 on any fatal error, lost leadership included.
// Importing it takes those two signals over, so only cmd/cke and the manual's generator may.
package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	welllog "github.com/cybozu-go/log"
	"github.com/cybozu-go/well"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/version"
	"github.com/slipway-k8s/slipway/server"
)

// stopGrace is how long operations have to record that they were cut off.
const stopGrace = 500 * time.Millisecond

// Run runs the daemon and returns its exit code. A process may call it once.
func Run(args []string, stdout, stderr io.Writer) int {
	var d daemon
	command := d.command(stderr)
	command.SetArgs(append([]string{}, args...)) // With nil, cobra would read os.Args.
	command.SetOut(stdout)
	command.SetErr(stderr)
	err := command.Execute()
	if err == nil {
		return 0
	}
	if d.logger != nil {
		d.logger.Error("exiting", "error", err)
	}
	if d.logger == nil || d.log.File != "" || !d.logger.Enabled(context.Background(), slog.LevelError) {
		_, _ = fmt.Fprintln(stderr, "Error:", err)
	}
	return 1
}

// Command describes cke, for its manual.
func Command() *cobra.Command { return new(daemon).command(io.Discard) }

func (d *daemon) command(stderr io.Writer) *cobra.Command {
	command := &cobra.Command{
		Use:     "cke",
		Short:   "Keep a Kubernetes cluster as its stored cluster file describes it",
		Version: version.Version, Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(c *cobra.Command, _ []string) error {
			d.sessionTTLGiven = c.Flags().Changed("session-ttl")
			return d.run(stderr)
		},
	}
	d.register(command.Flags())
	return command
}

type daemon struct {
	flags
	logger  *slog.Logger
	leading atomic.Bool
	monitor *server.Monitor
}

func (d *daemon) run(stderr io.Writer) error {
	if os.Getenv("GOGC") == "" {
		// A fleet's connections are most of the heap and stay, so Go's default would double them for nothing.
		debug.SetGCPercent(50)
	}
	// Left to itself, well would carry on for 5 s after a signal, and the successor would wait as long.
	const delay = "CANCELLATION_DELAY_SECONDS"
	seconds := cmp.Or(os.Getenv(delay), "0")
	if _, err := strconv.ParseUint(seconds, 10, 31); err != nil {
		return fmt.Errorf("$%s is %q; use a whole number of seconds", delay, seconds)
	}
	if err := os.Setenv(delay, seconds); err != nil {
		return err
	}
	if err := d.check(); err != nil {
		return err
	}
	if err := d.openLog(stderr); err != nil {
		return err
	}
	d.monitor = server.NewMonitor(d.stuckAfter)
	well.Go(d.serve)
	if err := well.Wait(); !well.IsSignaled(err) {
		return err
	}
	d.logger.Info("stopped by a signal")
	return nil
}

func (d *daemon) openLog(w io.Writer) (err error) {
	if d.log.File != "" {
		if w, err = welllog.NewFileReopener(d.log.File, syscall.SIGUSR1); err != nil {
			return fmt.Errorf("--logfile: %w", err)
		}
	}
	if d.logger, err = d.log.New(w, "cke"); err != nil {
		return err
	}
	klog.SetSlogLogger(d.logger)
	welllog.DefaultLogger().SetOutput(debugWriter{d.logger})
	return nil
}

// debugWriter takes well's own lines.
type debugWriter struct{ logger *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.logger.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (d *daemon) serve(ctx context.Context) error {
	if err := d.serveProfiles(ctx); err != nil {
		return err
	}
	cfg, err := config.Load(d.config, d.stateDir)
	if err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		d.logger.Warn(warning)
	}
	election, err := d.election(cfg.Election)
	if err != nil {
		return err
	}
	if cfg.Embedded() && election.RenewDeadline != 0 {
		d.logger.Warn("leader-election.renew-deadline does not end a leadership on the embedded store, where a file lock keeps rivals out")
	}
	s, err := store.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	// A ckecli that runs as another user finds another state folder, and this line is how one can tell.
	d.logger.Info("opened the store", "state_dir", cfg.StateDir, "endpoints", strings.Join(cfg.Endpoints, ","))
	authority, err := pki.Open(ctx, s, cfg.KeyFile)
	if err != nil {
		return err
	}
	options := server.Options{
		Store: s, Authority: authority, CacheDir: filepath.Join(cfg.StateDir, "artifacts"), StateDir: cfg.StateDir,
		Interval: d.interval, TidyInterval: d.tidyInterval, MaxConcurrentUpdates: d.maxConcurrentUpdates, Monitor: d.monitor, Log: d.logger,
		FollowInventory: true,
	}
	if d.debugSabakan {
		d.logger.Info("following only the inventory, without an election")
		server.DebugInventory(ctx, options)
		return nil
	}
	if err := d.serveHTTP(ctx, cfg, options); err != nil {
		return err
	}
	if _, err := systemd.SdNotify(false, systemd.SdNotifyReady); err != nil {
		d.logger.Warn("cannot tell systemd that the daemon is ready", "error", err)
	}
	go d.feedWatchdog(ctx, s)
	return d.lead(ctx, options, election)
}

func (d *daemon) lead(ctx context.Context, options server.Options, election config.Election) error {
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("find the name to campaign under: %w", err)
	}
	d.logger.Info("waiting for the leadership", "name", host, "lease", election.LeaseDuration)
	stop := server.StandBy(ctx, &options)
	leadership, err := options.Store.CampaignWith(ctx, host, election)
	stop()
	if err != nil {
		return fmt.Errorf("campaign: %w", err)
	}
	defer leadership.Resign()
	// An operation that is slow to stop must not hold the successor up; fencing keeps it harmless.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, leadership.Resign) })()

	d.leading.Store(true)
	defer d.leading.Store(false)
	d.logger.Info("leading")
	if st, err := leadership.Mirror().State(); err == nil && st.Cluster == nil {
		d.logger.Info("no cluster is stored; idle until `ckecli apply FILE`")
	}
	return server.Lead(ctx, leadership, options)
}
