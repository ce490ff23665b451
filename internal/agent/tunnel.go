package agent

import (
	"context"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentwire"
)

// tunnel joins stream to a port on the loopback address, until either end closes or the caller is fenced off.
func (a *agent) tunnel(ctx context.Context, stream net.Conn, request agentwire.Request) {
	conn, err := a.dialLoopback(ctx, request)
	if err != nil {
		_ = agentwire.Write(stream, agentwire.Answer{Error: agentwire.NewError(err)})
		return
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	defer context.AfterFunc(a.fence.shut, end)()
	context.AfterFunc(ctx, func() {
		_ = conn.Close()
		_ = stream.SetDeadline(time.Now())
	})
	if agentwire.Write(stream, agentwire.Answer{}) != nil {
		return
	}
	go func() {
		_, _ = io.Copy(fencedWriter{conn, a.fence}, stream)
		end()
	}()
	_, _ = io.Copy(stream, conn)
}

func (a *agent) dialLoopback(ctx context.Context, request agentwire.Request) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, request.Timeout)
	defer cancel()
	if err := a.fence.enter(ctx); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(request.Port))
}

// fencedWriter checks before each write, since a tunnel is a way to change etcd and Kubernetes.
type fencedWriter struct {
	conn  net.Conn
	fence *fence
}

func (w fencedWriter) Write(p []byte) (int, error) {
	if _, err := w.fence.check(); err != nil {
		return 0, err
	}
	// While a write is stuck, nobody sees that the caller has hung up.
	if err := w.conn.SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
		return 0, err
	}
	return w.conn.Write(p)
}
