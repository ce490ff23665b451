package agent

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// refusesChanges tries every call that changes a node.
func (n *testNode) refusesChanges(c *agentclient.Client, spec service.Spec, refused func(error) bool) {
	n.t.Helper()
	ctx, before := n.t.Context(), n.stamps()
	_, keysErr := c.NewKeys(ctx, []string{"/etc/pki/x"})
	for call, err := range map[string]error{
		"Claim":    c.Claim(ctx, ""),
		"Send":     sendAs(n.t, c, described("x", []byte("x")), []byte("x")),
		"NewKeys":  keysErr,
		"Ensure":   c.Ensure(ctx, agentapi.Ensure{Spec: spec, Restart: true}),
		"Confirm":  c.Confirm(ctx, spec.Name, spec.Hashes().Restart),
		"Remove":   c.Remove(ctx, spec.Name),
		"SetAside": c.SetAsideEtcdData(ctx, "etcd"),
		"Delete":   c.DeleteEtcdData(ctx, "etcd"),
		"Restart":  c.Restart(ctx, spec.Name),
		"Stop":     c.Stop(ctx, spec.Name),
		"KeepCopy": c.KeepStoreCopy(ctx, sealedCopy(n.t, leader(1).ClusterID, 1, 1)),
		"DropCopy": c.DropStoreCopy(ctx),
		"Reboot":   c.Reboot(ctx, ""),
		"Reset":    c.Reset(ctx),
	} {
		if !refused(err) {
			n.t.Errorf("%s: %v", call, err)
		}
	}
	if diff := cmp.Diff(before, n.stamps()); diff != "" {
		n.t.Errorf("the node changed:\n%s", diff)
	}
}

func TestOnlyTheLatestLeaderChangesANode(t *testing.T) {
	n, old, spec := installed(t)
	observer := n.connect(agentapi.Caller{ClusterID: "ours"})
	n.refusesChanges(observer, spec, func(err error) bool { return err != nil && err.Error() == errObserver.Error() })

	// A new epoch outranks any revision.
	next := n.connect(agentapi.Caller{ClusterID: "ours", Token: agentapi.Token{Epoch: 2}})
	n.refusesChanges(old, spec, func(err error) bool { return errors.Is(err, agentclient.ErrSuperseded) })
	if _, err := n.open(leader(99), nil); !errors.Is(err, agentclient.ErrSuperseded) {
		t.Errorf("hello of an earlier leader: %v", err)
	}
	testkit.Must(t, next.Remove(t.Context(), spec.Name))
	if report, err := observer.Probe(t.Context()); err != nil || len(report.Services) != 0 {
		t.Errorf("the observer sees %v, %v", report, err)
	}
}

func TestOneOfTwoClustersGetsANode(t *testing.T) {
	n := newTestNode(t)
	theirs := agentapi.Caller{ClusterID: "theirs", Token: agentapi.Token{Epoch: 9}}
	clients := []*agentclient.Client{n.connect(leader(1)), n.connect(theirs)}
	losers := make(chan *agentclient.Client)
	for _, c := range clients {
		go func() {
			if c.Claim(t.Context(), "") == nil {
				c = nil
			}
			losers <- c
		}()
	}
	loser, other := <-losers, <-losers
	if (loser == nil) == (other == nil) {
		t.Fatal("not exactly one claim succeeded")
	}
	if loser == nil {
		loser = other
	}
	spec := service.Spec{Name: "web", Programs: []service.Program{{Name: "cke-node", Version: "1", Self: true}}}
	n.refusesChanges(loser, spec, func(err error) bool { return errors.Is(err, agentclient.ErrForeign) })
	if _, err := loser.Probe(t.Context()); !errors.Is(err, agentclient.ErrForeign) {
		t.Errorf("Probe: %v", err)
	}
	if _, err := n.open(agentapi.Caller{ClusterID: "third"}, nil); !errors.Is(err, agentclient.ErrForeign) {
		t.Errorf("hello: %v", err)
	}
}

func TestALeaderWhoCameBeforeTheClaimStillWins(t *testing.T) {
	n := newTestNode(t)
	next := n.connect(leader(2))
	_, err := next.NewKeys(t.Context(), []string{"/x"})
	testkit.WantError(t, err, errUnclaimed.Error())
	old := n.claimed()
	push(t, next, "x", []byte("x"))
	if err := old.Reset(t.Context()); !errors.Is(err, agentclient.ErrSuperseded) {
		t.Error(err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	n := newTestNode(t)
	n.claimed()
	n.put(claimFile, `{"format": 2, "token": "of another shape"}`)
	_, err := n.open(leader(2), nil)
	testkit.WantError(t, err, "use a newer Slipway")
}

func TestClaimSettlesTheRuntimeOnce(t *testing.T) {
	n := newTestNode(t)
	runtime, err := net.Listen("unix", n.at("/run/cri.sock"))
	testkit.Must(t, err)
	c := n.claimed()
	testkit.Must(t, runtime.Close())
	testkit.Must(t, c.Claim(t.Context(), "/run/cri.sock"))
	if got := c.Report().Runtime; got != agentapi.RuntimeHost {
		t.Errorf("with a socket that answered: %s", got)
	}
	if got := newTestNode(t).claimed().Report().Runtime; got != agentapi.RuntimeSlipway {
		t.Errorf("without a socket: %s", got)
	}
}

func TestTunnels(t *testing.T) {
	n := newTestNode(t)
	c := n.claimed()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	port := listener.Addr().(*net.TCPAddr).Port
	dial := func() (near, far net.Conn) {
		near, err := c.Dial(t.Context(), port)
		testkit.Must(t, err)
		far, err = listener.Accept()
		testkit.Must(t, err)
		t.Cleanup(func() { _ = far.Close() })
		return near, far
	}
	delivers := func(from, to net.Conn, text string) {
		t.Helper()
		go func() { _, _ = io.WriteString(from, text); _ = from.Close() }()
		if got, err := io.ReadAll(to); err != nil || string(got) != text {
			t.Errorf("%d of %d bytes arrived before the end: %v", len(got), len(text), err)
		}
	}
	near, far := dial()
	delivers(near, far, strings.Repeat("up", 5<<20))
	near, far = dial()
	delivers(far, near, strings.Repeat("down", 5<<20))

	near, far = dial()
	_, idle := dial()
	next := n.connect(leader(2))
	_, err = io.WriteString(near, "too late")
	testkit.Must(t, err)
	for _, conn := range []net.Conn{far, idle, near} {
		if got, _ := io.ReadAll(conn); len(got) > 0 {
			t.Errorf("a superseded leader's tunnel carried %q", got)
		}
	}
	if _, err := c.Dial(t.Context(), port); !errors.Is(err, agentclient.ErrSuperseded) {
		t.Errorf("Dial: %v", err)
	}
	testkit.Must(t, listener.Close())
	_, err = next.Dial(t.Context(), port)
	testkit.WantError(t, err, "connection refused")
}
