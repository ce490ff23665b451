package standin

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// serveAgent answers calls until the connection ends.
func (n *Node) serveAgent(conn io.ReadWriteCloser) {
	link, err := agentwire.AgentLink(conn)
	if err != nil {
		return
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	defer link.End(io.EOF)
	stream, err := link.Accept()
	if err != nil {
		return
	}
	hello, err := agentwire.Read[agentwire.Request](stream)
	if err != nil {
		return
	}
	calls.Go(func() { n.greet(link.Context(), stream, hello.Watch) })
	for {
		stream, err := link.Accept()
		if err != nil {
			return
		}
		calls.Go(func() { n.handle(link.Context(), hello.Caller, stream) })
	}
}

func (n *Node) greet(ctx context.Context, stream net.Conn, watch bool) {
	defer func() { _ = stream.Close() }()
	for {
		snapshot, outdated := n.look()
		if agentwire.Write(stream, agentwire.Answer{Snapshot: snapshot}) != nil || !watch {
			return
		}
		select {
		case <-outdated:
		case <-ctx.Done():
			return
		}
	}
}

func (n *Node) handle(ctx context.Context, caller agentapi.Caller, stream net.Conn) {
	defer func() { _ = stream.Close() }()
	request, err := agentwire.Read[agentwire.Request](stream)
	if err != nil {
		return
	}
	var answer agentwire.Answer
	switch request.Call {
	case agentwire.Dial:
		n.tunnel(ctx, stream, request.Port)
		return
	case agentwire.Probe:
		n.fleet.probes.Add(1)
	case agentwire.Await:
		err = n.await(ctx, request.Await)
	default:
		if n.hang.CompareAndSwap(int32(FreezeAtChange), int32(Freeze)) {
			return
		}
		n.fleet.changes.Add(1)
		err = n.change(caller, request, stream, &answer)
	}
	answer.Error = agentwire.NewError(err)
	answer.Snapshot, _ = n.look()
	_ = agentwire.Write(stream, answer) // The controller asks again.
}

func (n *Node) change(caller agentapi.Caller, request agentwire.Request, body io.Reader, answer *agentwire.Answer) (err error) {
	switch request.Call {
	case agentwire.Claim:
		return n.edit(func() error {
			n.clusterID = caller.ClusterID
			n.report.Claimed, n.report.Runtime, n.report.Address = true, agentapi.RuntimeSlipway, caller.Address
			return nil
		})
	case agentwire.NewKeys:
		answer.SigningRequests, err = n.newKeys(request.Paths)
		return err
	case agentwire.Ensure:
		return n.edit(func() error { return n.ensure(request.Ensure) })
	case agentwire.Confirm:
		return n.edit(func() error { return n.confirm(request.Service, request.RestartHash) })
	case agentwire.KeepStoreCopy:
		label, err := storefile.CheckSealed(io.LimitReader(body, request.Size))
		if err != nil {
			return err
		}
		return n.edit(func() error {
			n.report.StoreCopy = &label
			return nil
		})
	}
	err = fmt.Errorf("%s was asked to %s, which a stand-in cannot do", n.Name, request.Call)
	n.fleet.fail(err)
	return err
}

func (n *Node) tunnel(ctx context.Context, stream net.Conn, port int) {
	conn, err := n.fleet.Network.Dial(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(port))
	_ = agentwire.Write(stream, agentwire.Answer{Error: agentwire.NewError(err)}) // If it fails, so does the copying.
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(conn, stream)
		_ = conn.Close()
	}()
	_, _ = io.Copy(stream, conn)
	_ = stream.SetDeadline(time.Now())
}
