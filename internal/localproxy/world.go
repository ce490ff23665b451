package localproxy

import (
	"context"
	"errors"
	"sync"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

var errLeaderOnly = errors.New("only the cluster's controller may do this")

// notebook is the plan.Store of a program that may not write. Forgetting it costs one more try of a change that failed.
type notebook struct {
	mirror *store.Mirror

	mu    sync.Mutex
	state state.State
}

func (n *notebook) read() *state.State {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state.Clone()
}

func (n *notebook) forgetAttempts() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.state.Attempts)
}

func (n *notebook) Record(_ context.Context, changes ...state.Change) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range changes {
		err = errors.Join(err, n.state.Apply(c))
	}
	return err
}

func (*notebook) RecordIfCurrent(context.Context, int64, ...state.Change) error { return errLeaderOnly }

func (*notebook) Swap(context.Context, ...state.Swap) error { return errLeaderOnly }

func (n *notebook) CheckCurrent(_ context.Context, generation int64) error {
	switch st, err := n.mirror.State(); {
	case err != nil:
		return err
	case st.Paused:
		return store.ErrPaused
	case st.Generation != generation:
		return store.ErrGenerationMismatch
	}
	return nil
}

// signer is a plan.Authority that makes no keys.
type signer struct{ *pki.Authority }

func (signer) Create(context.Context) error { return errLeaderOnly }

// Node makes the host a plan.Nodes.
func (h *host) Node(string) agentapi.Node { return h.Client }

// programs is a plan.Programs for this host.
type programs struct {
	cache *artifact.Cache
	host  *host
}

func (p programs) Fetch(ctx context.Context, from slipway.Artifacts, program release.Program) (string, error) {
	file, err := p.cache.Fetch(ctx, delivery.Source(from), program, "")
	return file.Digest, err
}

func (p programs) Deliver(ctx context.Context, order delivery.Order, _ func(string)) error {
	for _, program := range order.Programs {
		if err := p.send(ctx, order.Cluster.Artifacts, program); err != nil {
			return err
		}
	}
	_, err := p.host.Look(ctx) // The report has to list them.
	return err
}

func (p programs) send(ctx context.Context, from slipway.Artifacts, program delivery.Pinned) error {
	file, err := p.cache.Fetch(ctx, delivery.Source(from), program.Program, program.Digest)
	if err != nil {
		return err
	}
	frames, err := p.cache.Packed.Open(file.Path, 0, false)
	if err != nil {
		return err
	}
	defer func() { _ = frames.Close() }()
	return p.host.Send(ctx, agentapi.Program{Name: program.Name, Digest: file.Digest, Size: file.Size}, 0, frames)
}
