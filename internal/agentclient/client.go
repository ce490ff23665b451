// Package agentclient is the controller's end of a connection to a node's agent. A Client is safe for
// concurrent use, every call has a deadline, and the cached Report never goes back to an older one.
package agentclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/version"
)

var (
	// ErrForeign means that another cluster has claimed the node.
	ErrForeign = agentwire.ErrForeign
	// ErrSuperseded means that a later leader has reached the node.
	ErrSuperseded = agentwire.ErrSuperseded
	// ErrOtherVersion means that the agent is not of this version of Slipway, and has done nothing.
	ErrOtherVersion = agentwire.ErrOtherVersion
	// ErrClosed is a Client's Err after Close.
	ErrClosed = errors.New("the connection to the agent was closed")
)

// answerGrace is the time that an agent gets, after a call's own, to look at its node and answer.
const answerGrace = 20 * time.Second

// Client talks to one agent.
type Client struct {
	link     *agentwire.Link
	onReport func()

	mu     sync.Mutex
	serial uint64
	report *agentapi.Report
}

var _ agentapi.Node = (*Client)(nil)

// Open greets the agent on conn and returns once its first Report is in. It fails with ErrForeign or
// ErrSuperseded if the node is not the caller's to lead. ctx bounds only the greeting. The Client owns
// conn, which is closed if Open fails.
//
// onReport is called after each later change of Report, from any goroutine, and must not block.
// If it is nil the node is not watched, and only calls refresh the Report.
func Open(ctx context.Context, conn io.ReadWriteCloser, caller agentapi.Caller, onReport func()) (*Client, error) {
	link, err := agentwire.ControllerLink(conn)
	if err != nil {
		return nil, err
	}
	c := &Client{link: link}
	hello := agentwire.Request{Call: agentwire.Hello, Version: version.Version, Timeout: quickCall, Caller: caller, Watch: onReport != nil}
	stream, _, err := c.begin(ctx, hello, nil)
	if err == nil && c.Report() == nil {
		err = errors.New("the agent sent no report")
	}
	if err != nil {
		link.End(err)
		return nil, err
	}
	c.onReport = onReport
	if hello.Watch {
		go c.watch(stream)
	} else {
		_ = stream.Close()
	}
	return c, nil
}

// Report returns the latest Report, which must not be changed. The pointer stays the same while the node does.
func (c *Client) Report() *agentapi.Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.report
}

// Done is closed when the connection has ended.
func (c *Client) Done() <-chan struct{} { return c.link.Context().Done() }

// Err says why the connection ended. It is nil until then.
func (c *Client) Err() error { return context.Cause(c.link.Context()) }

// Close ends the connection, with its calls and tunnels.
func (c *Client) Close() error {
	c.link.End(ErrClosed)
	return nil
}

func (c *Client) watch(stream net.Conn) {
	for {
		agentwire.Shrink(stream)
		answer, err := agentwire.Read[agentwire.Answer](stream)
		if err == nil {
			err = c.take(answer)
		}
		if err != nil {
			c.link.End(fmt.Errorf("watch the node: %w", err))
			return
		}
	}
}

// take keeps an answer's Report if it is news, and returns the answer's error.
func (c *Client) take(answer agentwire.Answer) error {
	if answer.Snapshot != nil && c.keep(answer.Snapshot) && c.onReport != nil {
		c.onReport()
	}
	if answer.Error == nil {
		return nil
	}
	if failure := answer.Error.Failure; failure != nil {
		return failure
	}
	return answer.Error
}

func (c *Client) keep(snapshot *agentwire.Snapshot) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if snapshot.Serial <= c.serial {
		return false
	}
	if c.report == nil {
		snapshot.Report.BootedAt = time.Now().Add(-snapshot.Uptime)
	} else {
		snapshot.Report.BootedAt = c.report.BootedAt // No agent outlives a boot.
	}
	c.serial, c.report = snapshot.Serial, &snapshot.Report
	return true
}

func (c *Client) call(ctx context.Context, request agentwire.Request, body io.Reader) (agentwire.Answer, error) {
	stream, answer, err := c.begin(ctx, request, body)
	if err == nil {
		hangUp(stream)
	}
	return answer, err
}

// begin sends a request and its body, if any, and waits for the answer. On success the stream stays open.
func (c *Client) begin(ctx context.Context, request agentwire.Request, body io.Reader) (net.Conn, agentwire.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, request.Timeout+answerGrace)
	defer cancel()

	type outcome struct {
		stream net.Conn
		answer agentwire.Answer
		err    error
	}
	// The exchange runs aside because a write to a stalled connection heeds no deadline.
	finished := make(chan outcome)
	go func() {
		var o outcome
		o.stream, o.answer, o.err = c.exchange(ctx, request, body)
		select {
		case finished <- o:
		case <-ctx.Done():
			if o.err == nil {
				hangUp(o.stream)
			}
		}
	}()

	var o outcome
	select {
	case o = <-finished:
	case <-ctx.Done():
		o.err = ctx.Err()
	case <-c.Done():
		o.err = c.Err()
	}
	if o.err != nil {
		if cause := errors.Join(ctx.Err(), c.Err()); cause != nil {
			o.err = cause
		}
		return nil, agentwire.Answer{}, fmt.Errorf("ask the agent to %s: %w", request.Call, o.err)
	}
	if err := c.take(o.answer); err != nil {
		hangUp(o.stream)
		return nil, agentwire.Answer{}, err
	}
	return o.stream, o.answer, nil
}

func (c *Client) exchange(ctx context.Context, request agentwire.Request, body io.Reader) (_ net.Conn, answer agentwire.Answer, err error) {
	if err := ctx.Err(); err != nil {
		return nil, answer, err
	}
	stream, err := c.link.Open()
	if err != nil {
		return nil, answer, err
	}
	// Closing the stream is what tells the agent to give up.
	defer context.AfterFunc(ctx, func() { hangUp(stream) })()
	if err = agentwire.Write(stream, request); err == nil {
		if body == nil {
			answer, err = agentwire.Read[agentwire.Answer](stream)
		} else {
			answer, err = upload(stream, body, request.Size)
		}
	}
	if err != nil {
		hangUp(stream)
	}
	return stream, answer, err
}

// hangUp closes both directions of a stream without waiting. yamux's Close ends only the sending one.
func hangUp(stream net.Conn) {
	_ = stream.SetDeadline(time.Now())
	go func() { _ = stream.Close() }()
}
