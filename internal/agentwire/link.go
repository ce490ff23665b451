package agentwire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	streamWindow = 4 << 20
	pingInterval = 2 * time.Second
	// A side gives up after so many seconds without a byte from the other.
	controllerPatience = 8
	agentPatience      = 90
	// startPatience is added until the first byte, since a busy node is slow to start the agent.
	startPatience = 22
)

// ErrHungUp means that the other side closed the connection.
var ErrHungUp = errors.New("the connection was closed by the other side")

var errBroken = errors.New("the connection broke, or carried something other than the agent's protocol")

// Link carries streams over one connection, and ends when the other side falls silent.
//
// Any byte is a sign of life. yamux's own keep-alive wants a timely pong, which on a slow
// line waits behind megabytes of a program.
type Link struct {
	session *yamux.Session
	ctx     context.Context
	end     context.CancelCauseFunc
	silence atomic.Int32
	closed  chan struct{}
}

// ControllerLink takes over conn as the side that opens streams.
func ControllerLink(conn io.ReadWriteCloser) (*Link, error) {
	return newLink(conn, yamux.Client, controllerPatience)
}

// AgentLink takes over conn as the side that accepts streams.
func AgentLink(conn io.ReadWriteCloser) (*Link, error) {
	l, err := newLink(conn, yamux.Server, agentPatience)
	if err == nil {
		go l.ping()
	}
	return l, err
}

func newLink(conn io.ReadWriteCloser, side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error), patience int32) (*Link, error) {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = agentPatience * time.Second
	config.StreamCloseTimeout = time.Minute
	config.MaxStreamWindowSize = streamWindow
	config.LogOutput = io.Discard

	// yamux hangs unless Close interrupts Read, which neither stdin nor a dead SSH channel promises.
	input, feed := io.Pipe()
	session, err := side(struct {
		io.ReadCloser
		io.Writer
	}{input, conn}, config)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	l := &Link{session: session, closed: make(chan struct{})}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.silence.Store(-startPatience)
	go l.pump(feed, conn)
	go func() {
		defer close(l.closed)
		l.supervise(patience)
		go func() { _ = session.Close() }()
		_ = conn.Close()
	}()
	return l, nil
}

// wideBuffers are lent to links while much is coming in. Thousands of idle links each hold only a narrow one.
var wideBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (l *Link) pump(feed *io.PipeWriter, conn io.Reader) {
	// pass reports whether the buffer was filled, so that more is likely to wait.
	pass := func(buffer []byte) (full bool, err error) {
		n, err := conn.Read(buffer)
		if n > 0 {
			l.silence.Store(0)
			if _, err := feed.Write(buffer[:n]); err != nil {
				return false, errBroken
			}
		}
		return n == len(buffer) && err == nil, err
	}
	narrow := make([]byte, 512)
	for {
		full, err := pass(narrow)
		if full {
			wide := wideBuffers.Get().(*[32 << 10]byte)
			for full {
				full, err = pass(wide[:])
			}
			wideBuffers.Put(wide)
		}
		if errors.Is(err, io.EOF) {
			err = ErrHungUp
		}
		if err != nil {
			l.end(err)
			return
		}
	}
}

// supervise counts ticks, not time, so that a pause of this process is not held against the other side.
func (l *Link) supervise(patience int32) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-l.session.CloseChan():
			l.end(errBroken)
		case <-ticker.C:
			if l.silence.Add(1) > patience {
				l.end(fmt.Errorf("no answer for %d s", patience))
			}
		}
	}
}

func (l *Link) ping() {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-ticker.C:
			go func() { _, _ = l.session.Ping() }()
		}
	}
}

// Ping waits for the other side to answer, which takes no work there.
func (l *Link) Ping(ctx context.Context) error {
	answered := make(chan error, 1)
	go func() {
		_, err := l.session.Ping()
		answered <- err
	}()
	select {
	case err := <-answered:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	}
}

// Open starts a stream.
func (l *Link) Open() (*yamux.Stream, error) { return l.session.OpenStream() }

// Shrink frees the buffer of a stream that may now be idle for long.
func Shrink(stream net.Conn) {
	if s, ok := stream.(*yamux.Stream); ok {
		s.Shrink()
	}
}

// Accept waits for a stream.
func (l *Link) Accept() (*yamux.Stream, error) { return l.session.AcceptStreamWithContext(l.ctx) }

// Context ends with the link, and its cause says why.
func (l *Link) Context() context.Context { return l.ctx }

// End closes the link and its connection. The first cause stays.
func (l *Link) End(cause error) {
	l.end(cause)
	select {
	case <-l.closed:
	case <-time.After(time.Second): // Closing a dead connection may block.
	}
}
