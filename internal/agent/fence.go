package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	// nodeFormat versions everything that the agent stores.
	nodeFormat = 1
	claimFile  = service.StateRoot + "/node.json"
)

var (
	errObserver  = errors.New("only a leader may change a node")
	errUnclaimed = errors.New("no cluster has claimed the node")
)

// claim is what a claimed node keeps beside its cluster's ID.
type claim struct {
	Format    int              `json:"format"`
	Token     agentapi.Token   `json:"token"`
	Address   string           `json:"address"`
	Runtime   agentapi.Runtime `json:"runtime"`
	CRISocket string           `json:"cri_socket,omitempty"`
}

// fence decides what one caller may do.
type fence struct {
	*machine
	caller agentapi.Caller
	// shut ends, for good, once the caller is found to be superseded or of another cluster.
	shut     context.Context
	shutWith context.CancelCauseFunc
}

func newFence(m *machine, caller agentapi.Caller) *fence {
	f := &fence{machine: m, caller: caller}
	f.shut, f.shutWith = context.WithCancelCause(context.Background())
	return f
}

func (f *fence) leads() bool { return f.caller.Token != agentapi.Token{} }

// standing returns the claim, or nil if there is none. It fails if the caller may not even look.
func (f *fence) standing() (*claim, error) {
	id, err := os.ReadFile(f.at(agentapi.ClusterIDFile))
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if owner := strings.TrimSpace(string(id)); owner != f.caller.ClusterID {
		err := fmt.Errorf("%w: %s holds the ID %.64q", agentwire.ErrForeign, agentapi.ClusterIDFile, owner)
		f.shutWith(err)
		return nil, err
	}
	content, err := os.ReadFile(f.at(claimFile))
	if isAbsent(err) && !f.exists(agentapi.ClusterIDFile) {
		return nil, nil // A Reset has just ended.
	}
	var version struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(content, &version) == nil && version.Format > nodeFormat {
		return nil, fmt.Errorf("the node has format %d, and this Slipway knows up to %d: use a newer Slipway", version.Format, nodeFormat)
	}
	var c claim
	if err == nil {
		err = json.Unmarshal(content, &c)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; delete %s to have the node claimed anew", claimFile, err, agentapi.ClusterIDFile)
	}
	if f.leads() && f.caller.Token.Before(c.Token) {
		f.shutWith(agentwire.ErrSuperseded)
	}
	return &c, nil
}

// check is standing, but also fails for a leader who has been superseded.
func (f *fence) check() (*claim, error) {
	c, err := f.standing()
	if err == nil {
		err = context.Cause(f.shut)
	}
	return c, err
}

// enter checks the caller and raises the stored token to the caller's. Once it returns, no step of an
// earlier leader is under way on a claimed node, and none will begin.
func (f *fence) enter(ctx context.Context) error {
	behind := func(c *claim) bool { return c != nil && f.leads() && c.Token.Before(f.caller.Token) }
	if c, err := f.check(); err != nil || !behind(c) {
		return err
	}
	return f.locked(ctx, fenceLock, exclusive, func() error {
		c, err := f.check()
		if err != nil || !behind(c) {
			return err
		}
		c.Token = f.caller.Token
		return f.writeJSON(claimFile, c)
	})
}

// change runs one step that changes the node. The step must not wait for long, since a new leader waits for it.
func (f *fence) change(ctx context.Context, step func() error) error {
	return f.guard(ctx, shared, func(c *claim) error {
		if c == nil {
			return errUnclaimed
		}
		return step()
	})
}

func (f *fence) guard(ctx context.Context, how int, step func(*claim) error) error {
	if err := f.enter(ctx); err != nil {
		return err
	}
	if !f.leads() {
		return errObserver
	}
	return f.locked(ctx, fenceLock, how, func() error {
		c, err := f.check()
		if err != nil {
			return err
		}
		return step(c)
	})
}

func (f *fence) claim(ctx context.Context, criSocket string) error {
	if id := f.caller.ClusterID; id == "" || id != strings.TrimSpace(id) {
		return fmt.Errorf("%q is not a cluster ID", id)
	}
	err := f.guard(ctx, exclusive, func(existing *claim) error {
		if existing != nil {
			return nil
		}
		if evidence := f.occupant(); evidence != "" {
			return fmt.Errorf("another Kubernetes lives on the machine: %s", evidence)
		}
		c := claim{
			Format: nodeFormat, Token: f.caller.Token, Address: f.caller.Address,
			Runtime: agentapi.RuntimeSlipway, CRISocket: strings.TrimPrefix(criSocket, "unix://"),
		}
		if !f.exists(recordPath(service.Containerd)) && f.answers(c.CRISocket) {
			if f.lacksCRI(ctx, c.CRISocket) {
				return fmt.Errorf(`the runtime at %s has its CRI plugin turned off, as Docker's containerd does: take "cri" out of disabled_plugins in /etc/containerd/config.toml and restart containerd, or uninstall it`, c.CRISocket)
			}
			c.Runtime = agentapi.RuntimeHost
		}
		if err := f.makeRoots(); err != nil {
			return err
		}
		if err := f.writeJSON(claimFile, c); err != nil {
			return err
		}
		// The ID goes last: without it, the claim file means nothing.
		return f.write(agentapi.ClusterIDFile, []byte(f.caller.ClusterID+"\n"), 0o644, owner{})
	})
	if err != nil {
		return err
	}
	return f.enter(ctx) // An earlier leader may have been the one to claim it.
}

// release gives up the claim.
func (f *fence) release(ctx context.Context) error {
	return f.guard(ctx, exclusive, func(*claim) error {
		if err := f.delete(agentapi.ClusterIDFile); err != nil {
			return err
		}
		err := f.delete(claimFile)
		f.deleteIfEmpty(service.StateRoot)
		return err
	})
}

// makeRoots makes the folders that every service's account must be able to pass through.
func (m *machine) makeRoots() error {
	for _, dir := range []string{service.StateRoot, service.VolumeRoot, service.ProgramRoot} {
		if err := m.makeDir(dir, 0o755, owner{}); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) answers(socket string) bool {
	conn, err := net.DialTimeout("unix", m.at(socket), 2*time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
