package agent

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/packed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// fakeSystemd loads a unit's file when first asked about it, and again only at a reload.
type fakeSystemd struct {
	root string

	mu              sync.Mutex
	loaded          map[string]string
	state           map[string]unit
	starts, reloads int
	// crashing has a running unit exit, and a crashed one start, each time that it is asked about.
	crashing bool
	// failing is an error for reload, or nil.
	failing error
	journal string
}

func (s *fakeSystemd) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *fakeSystemd) counts() (counts [2]int) {
	s.with(func() { counts = [2]int{s.starts, s.reloads} })
	return counts
}

func (s *fakeSystemd) file(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.root, "etc/systemd/system", name))
	return string(content)
}

func (s *fakeSystemd) launch(name string) {
	s.starts++
	s.state[name] = unit{Active: "active", Sub: "running", Invocation: strconv.Itoa(s.starts)}
}

func (s *fakeSystemd) units(_ context.Context, names []string) (map[string]unit, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	units := map[string]unit{}
	for _, name := range names {
		if s.loaded[name] == "" {
			s.loaded[name] = s.file(name)
		}
		u, known := s.state[name]
		switch {
		case !known:
			u = unit{Active: "inactive", Sub: "dead"}
		case s.crashing && u.up():
			s.state[name] = unit{Active: "activating", Sub: "auto-restart", Invocation: u.Invocation}
		case s.crashing:
			s.launch(name)
		}
		u.Loaded = s.loaded[name] != ""
		units[name] = u
	}
	return units, nil
}

func (s *fakeSystemd) process(context.Context, string) (process, error) {
	return process{Started: time.Now(), Result: "exit-code", Code: childExited, Status: 2}, nil
}

func (s *fakeSystemd) needsReload(_ context.Context, name string) (behind bool, _ error) {
	s.with(func() { behind = s.loaded[name] != s.file(name) })
	return behind, nil
}

func (s *fakeSystemd) reload(context.Context) (err error) {
	s.with(func() {
		if err = s.failing; err == nil {
			s.reloads++
			clear(s.loaded)
		}
	})
	return err
}

func (s *fakeSystemd) start(ctx context.Context, name string) error { return s.restart(ctx, name) }
func (s *fakeSystemd) resetFailed(context.Context, string) error    { return nil }

func (s *fakeSystemd) restart(_ context.Context, name string) error {
	s.with(func() { s.launch(name) })
	return nil
}

func (s *fakeSystemd) stop(_ context.Context, name string) error {
	s.with(func() { delete(s.state, name) })
	return nil
}

func (s *fakeSystemd) signal(context.Context, string, syscall.Signal) error { return nil }

// testNode is a node in a temporary folder.
type testNode struct {
	*machine
	t    *testing.T
	fake *fakeSystemd
	// programsUnsyncable makes a sync of pushedDir fail.
	programsUnsyncable atomic.Bool
}

func (n *testNode) syncUnlessBroken(dir string) error {
	if n.programsUnsyncable.Load() && dir == n.at(pushedDir) {
		return syscall.EIO
	}
	return atomicfile.SyncDir(dir)
}

func newTestNode(t *testing.T) *testNode {
	root := t.TempDir()
	n := &testNode{t: t, fake: &fakeSystemd{root: root, loaded: map[string]string{}, state: map[string]unit{}}}
	n.machine = n.newMachine()
	for _, dir := range []string{"/etc/systemd/system/multi-user.target.wants", "/run", "/opt", "/var/lib"} {
		testkit.Must(t, n.makePath(dir))
	}
	n.put("/cke-node", "the agent")
	return n
}

func (n *testNode) newMachine() *machine {
	return &machine{
		root: n.fake.root, executable: filepath.Join(n.fake.root, "cke-node"), systemd: n.fake, log: slog.New(slog.DiscardHandler),
		syncDir: n.syncUnlessBroken,
		run: func(_ context.Context, name string, _ ...string) (output string, _ error) {
			if name != "journalctl" {
				return "", errors.New(name + " is not installed")
			}
			n.fake.with(func() { output = n.fake.journal })
			return output, nil
		},
	}
}

func leader(revision int64) agentapi.Caller {
	return agentapi.Caller{ClusterID: "ours", Token: agentapi.Token{Epoch: 1, Revision: revision}}
}

// startAgent starts a new agent, as a new SSH connection would.
func (n *testNode) startAgent() net.Conn {
	near, far := net.Pipe()
	ended := make(chan struct{})
	go func() { _ = serve(far, n.newMachine()); close(ended) }()
	n.t.Cleanup(func() { _ = near.Close(); <-ended })
	return near
}

func (n *testNode) open(caller agentapi.Caller, onReport func()) (*agentclient.Client, error) {
	return agentclient.Open(n.t.Context(), n.startAgent(), caller, onReport)
}

func (n *testNode) connect(caller agentapi.Caller) *agentclient.Client {
	n.t.Helper()
	c, err := n.open(caller, nil)
	testkit.Must(n.t, err)
	return c
}

func (n *testNode) claimed() *agentclient.Client {
	n.t.Helper()
	c := n.connect(leader(1))
	testkit.Must(n.t, c.Claim(n.t.Context(), "/run/cri.sock"))
	return c
}

func (n *testNode) put(path, content string) {
	n.t.Helper()
	testkit.Must(n.t, n.makePath(filepath.Dir(path)))
	testkit.Must(n.t, os.WriteFile(n.at(path), []byte(content), 0o644))
}

// stamps describes every file but the locks, so that any write shows.
func (n *testNode) stamps() map[string]stamp {
	stamps := map[string]stamp{}
	testkit.Must(n.t, filepath.Walk(n.root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() && filepath.Dir(path) != n.at(lockDir) {
			stamps[path[len(n.root):]] = stampOf(info)
		}
		return err
	}))
	return stamps
}

func push(t *testing.T, c *agentclient.Client, name string, content []byte) service.Program {
	t.Helper()
	p := service.Program{Name: name, Version: "1", Digest: service.Digest(content)}
	testkit.Must(t, sendAs(t, c, described(name, content), content))
	_, err := c.Look(t.Context())
	testkit.Must(t, err)
	return p
}

func described(name string, content []byte) agentapi.Program {
	return agentapi.Program{Name: name, Digest: service.Digest(content), Size: int64(len(content))}
}

// sendAs sends content, whether or not p describes it.
func sendAs(t *testing.T, c *agentclient.Client, p agentapi.Program, content []byte) error {
	t.Helper()
	file := filepath.Join(t.TempDir(), "program")
	testkit.Must(t, os.WriteFile(file, content, 0o600))
	return c.Send(t.Context(), p, 0, framesOf(t, file, 0))
}

func framesOf(t *testing.T, file string, offset int64) io.Reader {
	t.Helper()
	frames, err := packed.NewCache(t.TempDir()).Open(file, offset, false)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = frames.Close() })
	return frames
}

func probed(t *testing.T, c *agentclient.Client, name service.Name) service.Status {
	t.Helper()
	report, err := c.Probe(t.Context())
	testkit.Must(t, err)
	return report.Services[name]
}
