package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	gossh "golang.org/x/crypto/ssh"
)

// A Conn is a logged-in connection. It closes itself when the host goes silent.
type Conn struct {
	wire     *wire
	client   *gossh.Client
	user     string
	timeouts timeouts
	workers  sync.WaitGroup
}

func (c *Conn) start(client *gossh.Client) {
	c.client = client
	c.wire.limitSilence(c.timeouts.silence)
	c.workers.Go(c.keepAlive)
}

// keepAlive asks for a sign of life only when none has come. An agent gives its own, so a fleet costs no keepalives.
func (c *Conn) keepAlive() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		due := c.timeouts.silence/4 - c.wire.quietFor()
		if due <= 0 {
			// Any answer will do, a refusal too: it breaks the silence.
			if _, _, err := c.client.SendRequest("keepalive@openssh.com", true, nil); err != nil {
				return
			}
			continue
		}
		timer.Reset(due)
		select {
		case <-c.wire.failed:
			return
		case <-timer.C:
		}
	}
}

// User is who logged in.
func (c *Conn) User() string { return c.user }

// Close ends the connection and all that runs over it.
func (c *Conn) Close() error {
	c.wire.fail(net.ErrClosed)
	c.workers.Wait()
	_ = c.client.Wait() // It reports the closing.
	return nil
}

// wire is the TCP connection. Closing it is the only way to interrupt x/crypto/ssh, so it remembers why it was closed.
type wire struct {
	net.Conn
	silence atomic.Int64
	reason  atomic.Pointer[error]
	// failed is closed once there is a reason.
	failed chan struct{}
	// heard is how long after opened the last read returned.
	opened time.Time
	heard  atomic.Int64
}

func newWire(tcp net.Conn) *wire {
	return &wire{Conn: tcp, failed: make(chan struct{}), opened: time.Now()}
}

func (w *wire) quietFor() time.Duration { return time.Since(w.opened) - time.Duration(w.heard.Load()) }

func (w *wire) limitSilence(limit time.Duration) {
	w.silence.Store(int64(limit))
	// A read is under way already.
	_ = w.SetReadDeadline(time.Now().Add(limit))
}

func (w *wire) Read(p []byte) (int, error) {
	if limit := w.silence.Load(); limit > 0 {
		_ = w.SetReadDeadline(time.Now().Add(time.Duration(limit)))
	}
	n, err := w.Conn.Read(p)
	w.heard.Store(int64(time.Since(w.opened)))
	switch limit := time.Duration(w.silence.Load()); {
	case err == nil || limit == 0:
	case errors.Is(err, os.ErrDeadlineExceeded):
		w.fail(fmt.Errorf("the SSH connection was silent for %s: check that the machine is on and reachable", limit))
	default:
		w.fail(errors.New("the SSH connection was closed: check that the machine is on, and sshd's log"))
	}
	return n, err
}

func (w *wire) fail(reason error) {
	if w.reason.CompareAndSwap(nil, &reason) {
		close(w.failed)
	}
	_ = w.Close()
}

func (w *wire) cause() error {
	if reason := w.reason.Load(); reason != nil {
		return *reason
	}
	return nil
}

// A guard closes a connection when a step takes too long or its context ends.
type guard struct {
	wire    *wire
	timer   *time.Timer
	unwatch func() bool
}

func (c *Conn) guard(ctx context.Context) *guard {
	return &guard{wire: c.wire, unwatch: context.AfterFunc(ctx, func() { c.wire.fail(ctx.Err()) })}
}

// expect starts a step, which fails with late unless another starts within limit.
func (g *guard) expect(limit time.Duration, late error) {
	if g.timer != nil {
		g.timer.Stop()
	}
	g.timer = time.AfterFunc(limit, func() { g.wire.fail(late) })
}

func (g *guard) release() {
	g.unwatch()
	if g.timer != nil {
		g.timer.Stop()
	}
}
