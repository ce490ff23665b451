package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/store"
)

// agent is an agentclient.Client.
type agent interface {
	agentapi.Node
	Report() *agentapi.Report
	receiver
	Dial(ctx context.Context, port int) (net.Conn, error)
	HoldEtcdClients(ctx context.Context, hold bool) error
	KeepStoreCopy(ctx context.Context, sealed []byte) error
	DropStoreCopy(ctx context.Context) error
	Done() <-chan struct{}
	Err() error
	Close() error
}

// A connectFunc opens a connection that outlives ctx. Without onReport the node is not watched.
type connectFunc func(ctx context.Context, dialer *ssh.Dialer, target ssh.Target, onReport func()) (agent, error)

// openTimeout is how long an agent has for its first report, for which it may hash every program on a slow disk.
const openTimeout = time.Minute

func (f *Fleet) connectSSH(ctx context.Context, dialer *ssh.Dialer, target ssh.Target, onReport func()) (agent, error) {
	conn, err := dialer.Dial(ctx, target)
	if err != nil {
		return nil, err
	}
	a, err := openAgent(ctx, conn, f.options.Agent, f.options.Caller, target.Address, onReport)
	if err != nil {
		return nil, err
	}
	return a, nil
}

// An AgentFinder returns cke-node for an architecture.
type AgentFinder func(ctx context.Context, arch string) (artifact.Agent, error)

// noAgentError means that a machine took the login, and the controller has no cke-node that fits it.
type noAgentError struct{ error }

func (e noAgentError) Unwrap() error { return e.error }

// openAgent takes over conn, and closes it if it fails.
func openAgent(ctx context.Context, conn *ssh.Conn, find AgentFinder, caller agentapi.Caller, address string, onReport func()) (sshAgent, error) {
	var path string
	program := func(arch string) (artifact.File, error) {
		found, err := find(ctx, arch)
		if err != nil {
			return artifact.File{}, noAgentError{err}
		}
		path = found.Path
		return found.File, nil
	}
	stream, err := conn.StartAgent(ctx, ssh.Launch{ClusterID: caller.ClusterID, Program: program})
	if err != nil {
		return sshAgent{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	caller.Address = address
	client, err := agentclient.Open(ctx, stream, caller, onReport)
	if err == nil {
		return sshAgent{client, stream}, nil
	}
	_ = stream.Close()
	switch {
	case errors.Is(err, agentclient.ErrForeign), errors.Is(err, agentclient.ErrSuperseded):
		return sshAgent{}, err
	case errors.Is(err, agentclient.ErrOtherVersion):
		return sshAgent{}, noAgentError{fmt.Errorf("%w; the file is %s on the control host", err, path)}
	case errors.Is(err, context.DeadlineExceeded):
		return sshAgent{}, errors.New("cke-node started but gave no report in time: check the machine's load, its disk and systemd")
	}
	return sshAgent{}, cmp.Or(stream.Err(), fmt.Errorf("cke-node gave no report: %w", err))
}

// sshAgent is a client together with the stream under it.
type sshAgent struct {
	*agentclient.Client
	stream *ssh.Stream
}

// Close waits for the stream's goroutines, whoever began to close it.
func (a sshAgent) Close() error { return errors.Join(a.Client.Close(), a.stream.Close()) }

// Err prefers the stream's account, which has the agent's last words.
func (a sshAgent) Err() error {
	err := a.Client.Err()
	if err == nil || errors.Is(err, agentclient.ErrSuperseded) || errors.Is(err, agentclient.ErrForeign) {
		return err
	}
	_ = a.stream.Close()
	return cmp.Or(a.stream.Err(), err)
}

// notice looks at an error from a node for word of a later leader.
func (f *Fleet) notice(err error) {
	if errors.Is(err, agentclient.ErrSuperseded) {
		f.supersede()
	}
}

// NewDialer returns a dialer that trusts what a Fleet trusts, for a person's logins and commands about host keys. Its Pins may be the store.
func NewDialer(options ssh.Options) *ssh.Dialer {
	if options.Pins != nil {
		options.Pins = storePins{options.Pins}
	}
	return ssh.NewDialer(options)
}

func (o Options) dialer(settings slipway.SSH) *ssh.Dialer {
	return NewDialer(ssh.Options{Settings: settings, Pins: o.Pins, Observer: o.Caller.Token == agentapi.Token{}, Keys: o.Keys, Passphrases: o.Passphrases})
}

type storePins struct{ ssh.Pins }

func (p storePins) HostKey(ctx context.Context, address string) (string, error) {
	key, err := p.Pins.HostKey(ctx, address)
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return key, err
}
