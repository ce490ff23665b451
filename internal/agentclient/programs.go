package agentclient

import (
	"context"
	"io"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
)

// The least bytes a second that deadlines allow for.
const (
	// SlowestLine is for what the controller sends to a node.
	SlowestLine = 32 << 10
	// slowestMirror is for a Pull.
	slowestMirror = 256 << 10
)

// Arrived says how many bytes the node has of each program whose transfer was cut off, by the program's path.
func (c *Client) Arrived(ctx context.Context) (map[string]int64, error) {
	answer, err := c.call(ctx, agentwire.Request{Call: agentwire.Arrived, Timeout: quickCall}, nil)
	return answer.Arrived, err
}

// SendTimeout is the longest that a Send may take. It allows for the least share of the lowest push limit,
// so it is for the caller, who knows how long it held frames back, to end a Send that is too slow.
func SendTimeout(size int64) time.Duration {
	return quickCall + time.Duration(size>>10)*time.Second
}

// Send stores a program on a claimed node, if it has its size and digest. The packed frames are those from an offset on.
// A Report shows the program after the next Look.
func (c *Client) Send(ctx context.Context, program agentapi.Program, offset int64, frames io.Reader) error {
	_, err := c.call(ctx, agentwire.Request{
		Call:    agentwire.Send,
		Timeout: SendTimeout(program.Size),
		Program: program, Offset: offset, Size: untilEOF,
	}, frames)
	return err
}

// Pull has a claimed node get programs from a mirror. A Report shows them after the next Look.
func (c *Client) Pull(ctx context.Context, pull agentapi.Pull) error {
	timeout := time.Minute
	for _, p := range pull.Programs {
		timeout += time.Duration(p.Size/slowestMirror) * time.Second
	}
	_, err := c.call(ctx, agentwire.Request{Call: agentwire.Pull, Timeout: timeout, Pull: pull}, nil)
	return err
}

// Look renews the Report. Unlike Probe, it waits for no health check.
func (c *Client) Look(ctx context.Context) (*agentapi.Report, error) {
	_, err := c.call(ctx, agentwire.Request{Call: agentwire.Look, Timeout: quickCall}, nil)
	return c.Report(), err
}
