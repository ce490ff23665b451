package fleet

import (
	"cmp"
	"context"

	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// A Visitor logs in afresh for each call, which is the only way to learn what a node accepts now.
type Visitor struct {
	caller  agentapi.Caller
	agent   AgentFinder
	dialer  *ssh.Dialer
	surveys wait.Gate
}

// NewVisitor returns a Visitor that trusts and offers what a Fleet with these options would.
func NewVisitor(options Options, settings slipway.SSH) *Visitor {
	return &Visitor{caller: options.Caller, agent: options.Agent, dialer: options.dialer(settings), surveys: wait.NewGate(gateWidth)}
}

// LogIn logs in with one key alone, and starts the agent. If the key is turned down, the error matches ssh.ErrRefused.
func (v *Visitor) LogIn(ctx context.Context, node slipway.Node, key gossh.Signer) error {
	return v.visit(ctx, node, key, func(sshAgent, string) error { return nil })
}

// Authorize changes the login user's keys. It logs in with key alone, or if that is nil with any.
func (v *Visitor) Authorize(ctx context.Context, node slipway.Node, key gossh.Signer, request agentapi.Authorize) error {
	return v.visit(ctx, node, key, func(a sshAgent, user string) error {
		request.User = cmp.Or(request.User, user)
		return a.Authorize(ctx, request)
	})
}

// Visit lends do the node's agent, on a connection of its own.
func (v *Visitor) Visit(ctx context.Context, node slipway.Node, do func(*agentclient.Client) error) error {
	return v.visit(ctx, node, nil, func(a sshAgent, _ string) error { return do(a.Client) })
}

func (v *Visitor) visit(ctx context.Context, node slipway.Node, key gossh.Signer, do func(a sshAgent, user string) error) (err error) {
	target := ssh.TargetOf(node)
	var conn *ssh.Conn
	if key == nil {
		conn, err = v.dialer.Dial(ctx, target)
	} else {
		conn, err = v.dialer.DialWith(ctx, target, key)
	}
	if err != nil {
		return err
	}
	a, err := openAgent(ctx, conn, v.agent, v.caller, node.Address, nil)
	if err != nil {
		return err
	}
	defer func() { _ = a.Close() }()
	return do(a, conn.User())
}
