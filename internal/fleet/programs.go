package fleet

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	// stallTimeout is how long a transfer may make no progress.
	stallTimeout = 30 * time.Second
	// finishTimeout is how long a node has to write a program to its disk once it has been sent.
	finishTimeout = 2 * time.Minute
)

var errStalled = fmt.Errorf("the transfer made no progress for %s: check the network and the machine's disk", stallTimeout)

// Fetch gets and verifies a program, and returns its digest.
func (f *Fleet) Fetch(ctx context.Context, from slipway.Artifacts, program release.Program) (string, error) {
	file, err := f.options.Artifacts.Fetch(ctx, artifact.Source(from), program, "")
	return file.Digest, err
}

// Push puts the program with that digest on a node, unless it is there. Afterwards the node's Report lists it.
func (f *Fleet) Push(ctx context.Context, from slipway.Artifacts, program release.Program, digest, address string) error {
	l, _, err := f.connected(address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()

	path := service.Program{Name: program.Name, Digest: digest}.Path()
	turn := l.bulk.turn(path)
	if err := turn.take(ctx); err != nil {
		return err
	}
	defer turn.give()
	_, lasting, err := f.connected(address)
	if err != nil || slices.Contains(lasting.Report().Programs, path) {
		return err
	}

	file, err := f.options.Artifacts.Fetch(ctx, artifact.Source(from), program, digest)
	if err != nil {
		return err
	}
	if err := l.push(ctx, program.Name, file); err != nil {
		f.notice(err)
		return fmt.Errorf("send %s to %s: %w", program, address, err)
	}
	// Another agent process took the program, so the lasting one has to look.
	report, err := f.Node(address).Probe(ctx)
	if err == nil && !slices.Contains(report.Programs, path) {
		err = fmt.Errorf("%s was sent to %s, but %s is gone or damaged: check the machine's disk", program, address, path)
	}
	return err
}

func (l *link) push(ctx context.Context, name string, file artifact.File) error {
	content, err := os.Open(file.Path)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	a, err := l.bulk.borrow(ctx, func() (agent, error) { return l.fleet.connect(ctx, l.dialer, l.target, nil) })
	if err != nil {
		return err
	}
	defer l.bulk.giveBack()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() {
		cancel(errStalled)
		// The next try gets a new connection.
		_ = a.Close()
	})
	defer watchdog.Stop()
	err = a.Push(ctx, name, file.Digest, file.Size, &progress{content, file.Size, watchdog})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// progress puts off a watchdog for as long as content is read.
type progress struct {
	content  io.Reader
	left     int64
	watchdog *time.Timer
}

func (p *progress) Read(buffer []byte) (int, error) {
	n, err := p.content.Read(buffer)
	limit := stallTimeout
	if p.left -= int64(n); p.left <= 0 {
		limit = finishTimeout
	}
	// A read that comes after the push has ended must not revive the watchdog.
	if p.watchdog.Stop() {
		p.watchdog.Reset(limit)
	}
	return n, err
}
