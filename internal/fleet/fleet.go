// Package fleet keeps one lasting connection to the agent of each node.
//
// Connections are made and remade in the background, so looking at the fleet never waits, and a
// node that hangs holds up no other. All methods may be called from several goroutines.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// gateWidth is how many dials may start together.
const gateWidth = 64

// Options configures a Fleet.
type Options struct {
	// Caller has a zero Token for an observer, who pins no host key. With an empty ClusterID every claimed host is foreign.
	Caller agentapi.Caller
	// Pins is the store. Its HostKey may fail with store.ErrNotFound.
	Pins ssh.Pins
	// Keys, if set, gives login keys beside those of the settings and the ssh-agent.
	Keys ssh.KeySource
	// Passphrases, if set, unlocks key files.
	Passphrases *ssh.Passphrases
	Artifacts   *artifact.Cache
	// Agent is required.
	Agent AgentFinder
	// Wake, if set, is called when what Observe returns has changed. It must not block.
	Wake func()
}

// A Fleet is the connections to a cluster's nodes. It implements plan.Nodes and plan.Programs.
type Fleet struct {
	options        Options
	connect        connectFunc
	uplink         uplink
	direct         directMemo
	mirrorFailures mirrorFailures
	// Nodes that failed their last try wait at a gate of their own, so that the others never queue behind them.
	firstTries, retries wait.Gate
	workers             sync.WaitGroup
	superseded          chan struct{}
	supersede           func()

	// mu also guards the state of every link.
	mu       sync.Mutex
	closed   bool
	settings slipway.SSH
	dialer   *ssh.Dialer
	links    map[string]*link
	// connecting counts the links that are Connecting, and settled is closed when it falls to zero.
	connecting int
	settled    chan struct{}
}

// New returns a Fleet without nodes.
func New(options Options) *Fleet {
	if options.Wake == nil {
		options.Wake = func() {}
	}
	f := &Fleet{options: options, firstTries: wait.NewGate(gateWidth), retries: wait.NewGate(gateWidth), superseded: make(chan struct{})}
	f.connect, f.uplink = f.connectSSH, newUplink()
	f.supersede = sync.OnceFunc(func() { close(f.superseded) })
	return f
}

// SetNodes connects to these nodes and closes the connections to all others. It does not wait for either,
// but it does for a person who is asked for a passphrase.
func (f *Fleet) SetNodes(settings slipway.SSH, nodes []slipway.Node) {
	if f.options.Passphrases != nil {
		targets := make([]ssh.Target, len(nodes))
		for i, node := range nodes {
			targets[i] = ssh.TargetOf(node)
		}
		f.options.dialer(settings).Unlock(context.Background(), targets...)
	}
	if f.setNodes(settings, nodes) {
		f.options.Wake()
	}
}

func (f *Fleet) setNodes(settings slipway.SSH, nodes []slipway.Node) (changed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return false
	}
	if f.dialer == nil || !sameSettings(f.settings, settings) {
		settings.KeyFiles, settings.KnownHostsFiles = slices.Clone(settings.KeyFiles), slices.Clone(settings.KnownHostsFiles)
		settings.ConfigFiles = slices.Clone(settings.ConfigFiles)
		f.settings = settings
		f.dialer = f.options.dialer(settings)
	}
	links := make(map[string]*link, len(nodes))
	for _, node := range nodes {
		if links[node.Address] != nil {
			continue
		}
		target := ssh.TargetOf(node)
		l := f.links[node.Address]
		if l == nil || l.target != target || l.dialer != f.dialer {
			l, changed = f.startLink(target), true
		}
		links[node.Address] = l
	}
	for address, l := range f.links {
		if links[address] != l {
			l.stop()
			changed = true
		}
	}
	f.links = links
	return changed
}

func sameSettings(a, b slipway.SSH) bool {
	return a.Port == b.Port && a.StrictHostKeys == b.StrictHostKeys && a.Bastion == b.Bastion && slices.Equal(a.ConfigFiles, b.ConfigFiles) &&
		slices.Equal(a.KeyFiles, b.KeyFiles) && slices.Equal(a.KnownHostsFiles, b.KnownHostsFiles)
}

// Observe returns what is known of each node, by address, without asking any.
func (f *Fleet) Observe() map[string]observed.Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	nodes := make(map[string]observed.Node, len(f.links))
	for address, l := range f.links {
		node := l.state
		if node.Unknown == "" {
			node.Report = l.agent.Report()
		}
		nodes[address] = node
	}
	return nodes
}

// Settle waits until no node is Connecting, or ctx ends.
func (f *Fleet) Settle(ctx context.Context) {
	for ctx.Err() == nil {
		f.mu.Lock()
		connecting, settled := f.connecting, f.settled
		f.mu.Unlock()
		if connecting == 0 {
			return
		}
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
}

// Refresh probes the connected nodes and redials the others now, and waits for the outcomes until ctx
// ends. A node that has not answered by then is unknown until it does, but keeps its connection.
func (f *Fleet) Refresh(ctx context.Context) {
	f.mu.Lock()
	answers := make(map[*link]<-chan struct{}, len(f.links))
	for _, l := range f.links {
		answers[l] = l.ask()
	}
	f.mu.Unlock()
	for l, answered := range answers {
		select {
		case <-answered:
		case <-l.ctx.Done():
		case <-ctx.Done():
			l.overdue(answered)
		}
	}
}

// Node returns the agent of a node. Each call on it uses the connection of that moment, and fails if there is none.
func (f *Fleet) Node(address string) agentapi.Node { return node{f, address} }

// Dial connects to a TCP port of a node, through its agent.
func (f *Fleet) Dial(ctx context.Context, address string, port int) (conn net.Conn, err error) {
	err = node{f, address}.call(func(a agent) error {
		conn, err = a.Dial(ctx, port)
		return err
	})
	return conn, err
}

// HoldEtcdClients has the etcd-rivers of a node hold or release its clients.
func (f *Fleet) HoldEtcdClients(ctx context.Context, address string, hold bool) error {
	return node{f, address}.call(func(a agent) error { return a.HoldEtcdClients(ctx, hold) })
}

// Superseded is closed once a node has said that a later leader reached it.
func (f *Fleet) Superseded() <-chan struct{} { return f.superseded }

// Close closes every connection, and returns when the fleet's goroutines have ended.
func (f *Fleet) Close() {
	f.mu.Lock()
	f.closed = true
	for _, l := range f.links {
		l.stop()
	}
	f.links = nil
	f.mu.Unlock()
	f.workers.Wait()
}

// ErrNotConnected is matched by the error of a call on a node that has no connection.
var ErrNotConnected = errors.New("not connected")

func (f *Fleet) connected(address string) (*link, agent, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.links[address]
	switch {
	case l == nil:
		return nil, nil, fmt.Errorf("%w to %s: it is not a node of the cluster", ErrNotConnected, address)
	case l.agent == nil:
		return nil, nil, fmt.Errorf("%w to %s: %s", ErrNotConnected, address, l.state.Unknown)
	}
	return l, l.agent, nil
}
