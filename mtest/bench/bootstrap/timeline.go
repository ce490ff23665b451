package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/lab"
)

// A timeline collects what happens in a trial, each line with the seconds since the latest clock started.
type timeline struct {
	mu    sync.Mutex
	start time.Time
	text  bytes.Buffer
}

func newTimeline() *timeline { return &timeline{start: time.Now()} }

func (l *timeline) restart() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start = time.Now()
	fmt.Fprintf(&l.text, "== the clock starts at %s\n", l.start.UTC().Format("15:04:05.000 MST"))
	return l.start
}

func (l *timeline) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintf(&l.text, "%7.2f %s\n", time.Since(l.start).Seconds(), fmt.Sprintf(format, args...))
}

func (l *timeline) writer(label string) io.Writer { return &lineWriter{log: l, label: label} }

type lineWriter struct {
	log     *timeline
	label   string
	pending []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	for {
		line, rest, complete := bytes.Cut(w.pending, []byte("\n"))
		if !complete {
			return len(p), nil
		}
		w.log.note("%s: %s", w.label, line)
		w.pending = rest
	}
}

// processorTimes adds up, by name, the seconds that a host's living processes and their ended children have used.
const processorTimes = `cat /proc/[0-9]*/stat 2>/dev/null |
	awk '{ used[$2] += ($14+$15+$16+$17)/100 } END { for (name in used) if (used[name] >= 0.1) print used[name], name }' | sort -rn | xargs`

func (t *trial) keepProcessorTimes(ctx context.Context) {
	if t.setup.Profiles == "" {
		return
	}
	for _, h := range t.members() {
		if text, err := t.shell(ctx, h, nil, processorTimes); err == nil {
			t.log.note("processor seconds on %s since its boot: %s", h.Name, bytes.TrimSpace(text))
		}
	}
}

// keepLogs saves the timeline and the hosts' journals, if profiles are wanted.
func (t *trial) keepLogs(ctx context.Context) error {
	if t.setup.Profiles == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	prefix := filepath.Join(t.setup.Profiles, t.name)
	return errors.Join(os.WriteFile(prefix+".log", t.log.text.Bytes(), 0o644), each(ctx, t.lab.Hosts, func(ctx context.Context, h lab.Host) error {
		journal, err := t.shell(ctx, h, nil, `journalctl --utc --no-hostname -o short-precise; tail -n 50 /var/log/containers/* 2>/dev/null || true`)
		if err != nil {
			return err
		}
		return os.WriteFile(prefix+"."+h.Name+".journal", journal, 0o644)
	}))
}
