// Package logging gives cke and ckecli the same log flags, and a logger that obeys them.
// No line of the log holds the password of a URL.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/pflag"
)

// Flags are the values of --logfile, --loglevel and --logformat.
type Flags struct {
	File, Level, Format string
}

// Register adds the flags to a set.
func (f *Flags) Register(set *pflag.FlagSet) {
	set.StringVar(&f.File, "logfile", "", "append the log to this `file` in place of stderr")
	set.StringVar(&f.Level, "loglevel", "info", "critical, error, warning, info or debug")
	set.StringVar(&f.Format, "logformat", "plain", "plain, logfmt or json")
}

var levels = map[string]slog.Level{
	"critical": slog.LevelError + 4, "error": slog.LevelError, "warning": slog.LevelWarn, "info": slog.LevelInfo, "debug": slog.LevelDebug,
}

// New returns a logger that writes to w. topic names the program.
func (f *Flags) New(w io.Writer, topic string) (*slog.Logger, error) {
	level, known := levels[f.Level]
	if !known {
		return nil, fmt.Errorf("--loglevel is %q; use critical, error, warning, info or debug", f.Level)
	}
	w = discreetWriter{w}
	host, _ := os.Hostname() // A log without it is still of use.
	forPrograms := &slog.HandlerOptions{Level: level, ReplaceAttr: nameAsCKE}
	switch f.Format {
	case "plain":
		return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level})), nil
	case "logfmt":
		return slog.New(slog.NewTextHandler(w, forPrograms)).With("topic", topic, "utsname", host), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, forPrograms)).With("topic", topic, "utsname", host), nil
	}
	return nil, fmt.Errorf("--logformat is %q; use plain, logfmt or json", f.Format)
}

// nameAsCKE keeps the field names that log pipelines built for CKE select by.
func nameAsCKE(groups []string, a slog.Attr) slog.Attr {
	switch {
	case len(groups) > 0:
	case a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime:
		return slog.Time("logged_at", a.Value.Time().UTC())
	case a.Key == slog.MessageKey:
		a.Key = "message"
	case a.Key == slog.LevelKey:
		for name, level := range levels {
			if a.Value.Any() == level {
				return slog.String("severity", name)
			}
		}
		return slog.String("severity", "debug")
	}
	return a
}
