package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/packed"
	"github.com/slipway-k8s/slipway/internal/version"
)

// agent serves one caller.
type agent struct {
	*machine
	fence    *fence
	observer *observer
}

// serve answers calls until the connection ends, and says why it did.
func serve(conn io.ReadWriteCloser, m *machine) error {
	link, err := agentwire.AgentLink(conn)
	if err != nil {
		return err
	}
	ctx := link.Context()
	var calls sync.WaitGroup
	var a *agent
	for {
		stream, err := link.Accept()
		if err != nil {
			link.End(err)
			break
		}
		if a != nil {
			calls.Go(func() { a.handle(ctx, stream) })
			continue
		}
		hello, err := agentwire.Read[agentwire.Request](stream)
		if err != nil || hello.Call != agentwire.Hello {
			link.End(errors.Join(errors.New("the caller did not begin with hello"), err))
			break
		}
		if hello.Version != version.Version {
			refuseVersion(stream, hello.Version)
			continue // Ending the link could lose the answer.
		}
		f := newFence(m, hello.Caller)
		a = &agent{machine: m, fence: f, observer: newObserver(m, f)}
		calls.Go(func() { a.greet(ctx, stream, hello) })
	}

	// A call that is stuck in the kernel, as on a dead mount, must not keep the agent alive.
	finished := make(chan struct{})
	go func() { calls.Wait(); close(finished) }()
	select {
	case <-finished:
	case <-time.After(10 * time.Second):
	}
	return context.Cause(ctx)
}

// refuseVersion turns away a caller whose requests may hold settings that this agent would silently drop.
func refuseVersion(stream net.Conn, callers string) {
	err := fmt.Errorf("%w (%s) than this Slipway (%s): install all programs from one version, and restart a daemon that ran before",
		agentwire.ErrOtherVersion, version.Version, callers)
	_ = agentwire.Write(stream, agentwire.Answer{Error: agentwire.NewError(err)})
	_ = stream.Close()
}

func (a *agent) greet(ctx context.Context, stream net.Conn, hello agentwire.Request) {
	defer func() { _ = stream.Close() }()
	greeting, cancel := context.WithTimeout(ctx, hello.Timeout)
	defer cancel()
	var snapshot *agentwire.Snapshot
	err := a.fence.enter(greeting)
	if err == nil {
		snapshot, err = a.observer.lookAfresh(greeting)
	}
	if sendErr := agentwire.Write(stream, agentwire.Answer{Snapshot: snapshot, Error: agentwire.NewError(err)}); err != nil || sendErr != nil || !hello.Watch {
		return
	}
	err = a.observer.watch(ctx, snapshot.Serial, func(s *agentwire.Snapshot) error {
		return agentwire.Write(stream, agentwire.Answer{Snapshot: s})
	})
	_ = agentwire.Write(stream, agentwire.Answer{Error: agentwire.NewError(err)})
}

func (a *agent) handle(ctx context.Context, stream net.Conn) {
	defer func() { _ = stream.Close() }()
	request, err := agentwire.Read[agentwire.Request](stream)
	if err != nil {
		_ = agentwire.Write(stream, agentwire.Answer{Error: agentwire.NewError(err)})
		return
	}
	if request.Call == agentwire.Dial {
		a.tunnel(ctx, stream, request)
		return
	}
	if request.Call == agentwire.FetchEtcd {
		a.sendEtcdFolder(stream, request)
		return
	}

	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	if request.Call != agentwire.Send && request.Call != agentwire.KeepStoreCopy && request.Call != agentwire.StageEtcd {
		go func() {
			_, _ = stream.Read(make([]byte, 1)) // Returns when the caller hangs up.
			abandon()
		}()
	}
	work, cancel := context.WithTimeout(ctx, request.Timeout)
	defer cancel()

	var answer agentwire.Answer
	switch request.Call {
	case agentwire.Probe:
		answer.Snapshot, err = a.observer.lookAfresh(work)
	case agentwire.NewKeys: // Pending keys are in no report.
		answer.SigningRequests, err = a.newKeys(work, request.Paths)
	case agentwire.Arrived:
		answer.Arrived = a.arrived()
	case agentwire.Send:
		err = a.receiveProgram(work, request.Program, request.Offset, packed.Unpack(impatientReader{stream}, request.Program.Size-request.Offset))
	case agentwire.Pull:
		err = a.pull(work, request.Pull)
	default:
		err = a.perform(work, request, stream, &answer)
		ended := time.Now()
		var lookErr error
		if answer.Snapshot, lookErr = a.observer.lookAfter(ctx, ended); err == nil {
			err = lookErr
		}
		a.observer.noteChange(ended) // The caller may be gone.
	}
	answer.Error = agentwire.NewError(err)
	if err := agentwire.Write(stream, answer); err != nil {
		_ = agentwire.Write(stream, agentwire.Answer{Error: agentwire.NewError(err)}) // It may have been too large.
	}
}

func (a *agent) perform(ctx context.Context, request agentwire.Request, body net.Conn, answer *agentwire.Answer) (err error) {
	switch request.Call {
	case agentwire.Claim:
		return a.fence.claim(ctx, request.CRISocket)
	case agentwire.Look:
		return nil
	case agentwire.KeepStoreCopy:
		return a.keepStoreCopy(ctx, request.Size, body)
	case agentwire.DropStoreCopy:
		return a.dropStoreCopy(ctx)
	case agentwire.Ensure:
		return a.ensure(ctx, request.Ensure)
	case agentwire.Await:
		return a.await(ctx, request.Await)
	case agentwire.Confirm:
		return a.confirm(ctx, request.Service, request.RestartHash)
	case agentwire.Remove:
		return a.remove(ctx, request.Service)
	case agentwire.SetAside:
		return a.setAside(ctx, request.Volume)
	case agentwire.DeleteData:
		return a.deleteData(ctx, request.Volume)
	case agentwire.EtcdFolders:
		answer.EtcdFolders, err = a.etcdFolders(request.Volume)
		return err
	case agentwire.StageEtcd:
		return a.stageEtcdFolder(ctx, request.Restore, request.Size, body)
	case agentwire.Restore:
		return a.restore(ctx, request.Restore)
	case agentwire.Restart:
		return a.restart(ctx, request.Service)
	case agentwire.Stop:
		return a.stop(ctx, request.Service)
	case agentwire.Reboot:
		return a.reboot(ctx, request.BootID)
	case agentwire.HoldEtcd:
		return a.holdEtcdClients(ctx, request.Hold)
	case agentwire.Authorize:
		return a.authorize(ctx, request.Authorize)
	case agentwire.Survey:
		answer.Facts = a.survey(ctx, request.Survey)
		return nil
	case agentwire.Reset:
		return a.reset(ctx)
	}
	return fmt.Errorf("unknown call %q", request.Call)
}
