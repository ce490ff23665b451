package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/keeper"
	"github.com/slipway-k8s/slipway/internal/podnet"
)

// service holds the flags that the long-running commands share.
type service struct {
	keeper.Options
	flags                        *flag.FlagSet
	logFile, logLevel, logFormat string
}

func newService(name string, stderr io.Writer) *service {
	s := &service{flags: flag.NewFlagSet("cke-node "+name, flag.ContinueOnError)}
	s.flags.SetOutput(stderr)
	s.flags.StringVar(&s.ConfigFile, "config", "", "JSON `file`, read again when it changes")
	s.flags.StringVar(&s.HealthSocket, "health-socket", "", "`path` of a Unix socket to serve /livez and /readyz on")
	s.flags.StringVar(&s.logFile, "logfile", "", "`file` to append the log to, in place of stderr")
	s.flags.StringVar(&s.logLevel, "loglevel", "info", "critical, error, warning, info or debug")
	s.flags.StringVar(&s.logFormat, "logformat", "plain", "plain, logfmt or json")
	return s
}

func (s *service) parse(args []string) error {
	if err := s.flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return err
	} else if err != nil {
		return errUsage
	}
	if s.flags.NArg() > 0 {
		return s.misuse("unexpected argument %q", s.flags.Arg(0))
	}
	return s.openLog()
}

func (s *service) misuse(format string, args ...any) error {
	_, _ = fmt.Fprintf(s.flags.Output(), format+"\n", args...)
	s.flags.Usage()
	return errUsage
}

func (s *service) openLog() error {
	level, ok := map[string]slog.Level{
		"critical": slog.LevelError + 4, "crit": slog.LevelError + 4, "error": slog.LevelError,
		"warning": slog.LevelWarn, "warn": slog.LevelWarn, "info": slog.LevelInfo, "debug": slog.LevelDebug,
	}[s.logLevel]
	if !ok {
		return s.misuse("unknown --loglevel %q", s.logLevel)
	}
	out := s.flags.Output()
	if s.logFile != "" {
		file, err := os.OpenFile(s.logFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		if err != nil {
			return fmt.Errorf("--logfile: %w", err)
		}
		out = file
	}
	switch opts := (&slog.HandlerOptions{Level: level}); s.logFormat {
	case "plain", "logfmt":
		s.Log = slog.New(slog.NewTextHandler(out, opts))
	case "json":
		s.Log = slog.New(slog.NewJSONHandler(out, opts))
	default:
		return s.misuse("unknown --logformat %q", s.logFormat)
	}
	return nil
}

// begin readies the process for a long, quiet life. The context ends on SIGTERM or SIGINT.
func begin() (context.Context, context.CancelFunc) {
	// The runtime's memory grows with the cores it uses, and nodes may have hundreds.
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	debug.SetGCPercent(50)
	return signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
}

func runNetwork(args []string, stderr io.Writer) error {
	s := newService("network", stderr)
	remove := s.flags.Bool("remove", false, "take the pod network off this node, and exit")
	var address netip.Addr
	s.flags.TextVar(&address, "address", address, "this node's `address`, if the file has none")
	if err := s.parse(args); err != nil {
		return err
	}
	network := podnet.Network{Log: s.Log}
	if *remove {
		return network.Remove()
	}
	if s.ConfigFile == "" {
		return s.misuse("give --config or --remove")
	}
	ctx, stop := begin()
	defer stop()
	return keeper.Run(ctx, s.Options, keeper.Job[podnet.Config]{
		Override: func(config *podnet.Config) {
			if address.IsValid() {
				config.SetSelf(address)
			}
		},
		Apply:    func(_ context.Context, config podnet.Config) error { return network.Apply(config) },
		Interval: 10 * time.Second, Unhurried: true,
	})
}

func runImages(args []string, stderr io.Writer) error {
	s := newService("images", stderr)
	if err := s.parse(args); err != nil {
		return err
	}
	if s.ConfigFile == "" {
		return s.misuse("give --config")
	}
	ctx, stop := begin()
	defer stop()
	return keeper.Run(ctx, s.Options, keeper.Job[images.Config]{
		Apply:    (&images.Keeper{Log: s.Log}).Apply,
		Interval: time.Minute, Unhurried: true,
	})
}
