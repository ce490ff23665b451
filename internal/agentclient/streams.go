package agentclient

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentwire"
)

// untilEOF is the size of a body that tells its own end.
const untilEOF = math.MaxInt64

// upload listens while it sends, since the agent may refuse at any point.
func upload(stream net.Conn, content io.Reader, size int64) (agentwire.Answer, error) {
	sent := make(chan error, 1)
	go func() {
		n, err := io.CopyBuffer(stream, io.LimitReader(content, size), make([]byte, 128<<10))
		if err == nil && n < size && size != untilEOF {
			err = fmt.Errorf("the content ended after %d of %d bytes", n, size)
		}
		if err != nil {
			_ = stream.Close() // The agent now sees the end, and answers.
		}
		sent <- err
	}()
	answer, err := agentwire.Read[agentwire.Answer](stream)
	select {
	case sendErr := <-sent:
		if sendErr != nil {
			return answer, sendErr
		}
	default:
		_ = stream.SetWriteDeadline(time.Now())
		_ = stream.Close()
		<-sent
	}
	return answer, err
}

// Dial connects to 127.0.0.1:port on the node. ctx bounds only the connecting.
func (c *Client) Dial(ctx context.Context, port int) (net.Conn, error) {
	stream, _, err := c.begin(ctx, agentwire.Request{Call: agentwire.Dial, Timeout: 10 * time.Second, Port: port}, nil)
	if err != nil {
		return nil, err
	}
	return &tunnel{Conn: stream}, nil
}

// tunnel gives a stream the Close of a TCP connection.
type tunnel struct {
	net.Conn
	closed atomic.Bool
}

func (t *tunnel) Read(p []byte) (int, error)  { return t.whileOpen(t.Conn.Read, p) }
func (t *tunnel) Write(p []byte) (int, error) { return t.whileOpen(t.Conn.Write, p) }

func (t *tunnel) whileOpen(transfer func([]byte) (int, error), p []byte) (int, error) {
	if t.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := transfer(p)
	if err != nil && t.closed.Load() {
		err = net.ErrClosed
	}
	return n, err
}

func (t *tunnel) Close() error {
	if !t.closed.Swap(true) {
		hangUp(t.Conn)
	}
	return nil
}
