package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/ssh"
)

// errHang makes a dial time out.
var errHang = errors.New("timed out")

// rig is a Fleet over fake hosts. It runs in a synctest bubble, where time is fake too and a leaked goroutine fails the test.
type rig struct {
	*Fleet
	t                                *testing.T
	wakes                            atomic.Int32
	dialTime, probeTime, readingTime atomic.Int64

	hostsMu  sync.Mutex
	failures map[string]error
	dials    map[string]int
	agents   []*fakeAgent
	programs []string
	calls    []string
	order    delivery.Order
	transfers
}

func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, failures: map[string]error{}, dials: map[string]int{}}
		r.Fleet = New(Options{Artifacts: artifact.NewCache(t.TempDir(), nil), Wake: func() { r.wakes.Add(1) }})
		r.connect = r.connectFake
		defer func() {
			r.Close()
			r.wantOpen(0)
		}()
		test(t, r)
	})
}

func (r *rig) connectFake(ctx context.Context, _ *ssh.Dialer, target ssh.Target, _ func()) (agent, error) {
	r.hostsMu.Lock()
	r.dials[target.Address]++
	err, delay := r.failures[target.Address], time.Duration(r.dialTime.Load())
	r.hostsMu.Unlock()
	if errors.Is(err, errHang) {
		delay = 10 * time.Second
	}
	if err := errors.Join(sleep(ctx, delay), err); err != nil {
		return nil, err
	}
	a := &fakeAgent{rig: r}
	a.ctx, a.end = context.WithCancelCause(context.Background())
	a.look()
	r.hostsMu.Lock()
	defer r.hostsMu.Unlock()
	r.agents = append(r.agents, a)
	return a, nil
}

func (r *rig) set(addresses ...string) {
	var nodes []slipway.Node
	for _, address := range addresses {
		nodes = append(nodes, slipway.Node{Address: address, User: "root"})
	}
	r.SetNodes(slipway.SSH{}, nodes)
	synctest.Wait()
}

func (r *rig) fail(address string, err error) {
	r.hostsMu.Lock()
	defer r.hostsMu.Unlock()
	r.failures[address] = err
}

func (r *rig) dialled(address string) int {
	r.hostsMu.Lock()
	defer r.hostsMu.Unlock()
	return r.dials[address]
}

func (r *rig) open() []*fakeAgent {
	synctest.Wait()
	r.hostsMu.Lock()
	defer r.hostsMu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.agents), func(a *fakeAgent) bool { return a.Err() != nil })
}

func (r *rig) wantOpen(want int) {
	r.t.Helper()
	if got := len(r.open()); got != want {
		r.t.Errorf("%d connections are open, want %d", got, want)
	}
}

// want checks a node; the zero value stands for one with a report.
func (r *rig) want(address string, want observed.Node) {
	r.t.Helper()
	synctest.Wait()
	got := r.Observe()[address]
	if want.Unknown == "" && got.Report != nil {
		want.Report = got.Report
	}
	if got != want || got == (observed.Node{}) {
		r.t.Errorf("%s is %+v, want %+v", address, got, want)
	}
}

type fakeAgent struct {
	agent
	rig    *rig
	ctx    context.Context
	end    context.CancelCauseFunc
	report atomic.Pointer[agentapi.Report]
}

func (a *fakeAgent) look() {
	a.rig.hostsMu.Lock()
	defer a.rig.hostsMu.Unlock()
	a.report.Store(&agentapi.Report{Programs: slices.Clone(a.rig.programs)})
}

func (a *fakeAgent) Probe(ctx context.Context) (*agentapi.Report, error) {
	if err := sleep(ctx, time.Duration(a.rig.probeTime.Load())); err != nil {
		return nil, err
	}
	a.look()
	return a.Report(), nil
}

func (a *fakeAgent) Ping(ctx context.Context) error {
	return sleep(ctx, time.Duration(a.rig.probeTime.Load()))
}

func (a *fakeAgent) Restart(_ context.Context, name service.Name) error {
	return a.note("restart " + string(name))
}

func (a *fakeAgent) DeleteEtcdData(_ context.Context, volume string) error {
	return a.note("delete " + volume)
}

func (a *fakeAgent) SetAsideEtcdData(_ context.Context, volume string) error {
	return a.note("set aside " + volume)
}

func (a *fakeAgent) note(call string) error {
	a.rig.hostsMu.Lock()
	defer a.rig.hostsMu.Unlock()
	a.rig.calls = append(a.rig.calls, call)
	return nil
}

func (a *fakeAgent) Report() *agentapi.Report { return a.report.Load() }
func (a *fakeAgent) Done() <-chan struct{}    { return a.ctx.Done() }
func (a *fakeAgent) Err() error               { return context.Cause(a.ctx) }
func (a *fakeAgent) Close() error             { a.end(nil); return nil }

func sleep(ctx context.Context, d time.Duration) error {
	if d == 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
