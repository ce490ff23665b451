// Package standin answers as thousands of nodes from one process, over the real SSH and agent protocols.
//
// A stand-in has every program already, and keeps its services in memory. Only the etcd and the API server
// of the first node are real processes, started as the controller describes them. All traffic stays in a
// network namespace of the Fleet's own. All methods may be called from several goroutines.
package standin

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	gossh "golang.org/x/crypto/ssh"
	"k8s.io/client-go/kubernetes"

	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

// Options describes a Fleet.
type Options struct {
	Nodes int
	// Dir takes the files and logs of the real processes.
	Dir      string
	Programs supply.Set
	// Login is the one key that the nodes let in.
	Login gossh.PublicKey
}

// Fleet is the stand-ins and their network.
type Fleet struct {
	Network *Network
	// Nodes[0] must be the only control plane.
	Nodes []*Node

	options   Options
	byAddress map[netip.Addr]*Node
	programs  []string
	// token lets the stand-in kubelets into the API server.
	token   string
	api     kubernetes.Interface
	changes atomic.Int64
	probes  atomic.Int64
	moves   moves

	ctx     context.Context
	fail    context.CancelCauseFunc
	workers sync.WaitGroup
}

// Start makes the nodes listen on port 22. It needs root.
func Start(ctx context.Context, o Options) (_ *Fleet, err error) {
	f := &Fleet{options: o, byAddress: map[netip.Addr]*Node{}}
	if f.programs, err = programPaths(o.Programs); err != nil {
		return nil, err
	}
	if f.Network, err = newNetwork(); err != nil {
		return nil, err
	}
	f.ctx, f.fail = context.WithCancelCause(ctx)
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	if err := f.prepareAPI(); err != nil {
		return nil, err
	}
	for i, address := 0, subnet.Addr(); i < o.Nodes; i, address = i+1, address.Next() {
		n := newNode(f, fmt.Sprintf("node-%04d", i), address)
		f.Nodes, f.byAddress[address] = append(f.Nodes, n), n
	}
	var listener net.Listener
	if err := f.Network.Do(func() (err error) {
		listener, err = net.Listen("tcp4", ":22")
		return err
	}); err != nil {
		return nil, err
	}
	context.AfterFunc(f.ctx, func() { _ = listener.Close() })
	f.workers.Go(func() { f.accept(listener) })
	return f, nil
}

// Context ends with the Fleet, or when a part of it fails. Its cause says why.
func (f *Fleet) Context() context.Context { return f.ctx }

// Close ends the connections and the real processes.
func (f *Fleet) Close() {
	f.fail(net.ErrClosed)
	f.workers.Wait()
	f.Network.close()
}

// Changes counts the calls so far that could change a node.
func (f *Fleet) Changes() int64 { return f.changes.Load() }

// Probes counts the calls so far for a fresh look at a node.
func (f *Fleet) Probes() int64 { return f.probes.Load() }

// MostMoving returns the most kubelets that were between an update and its confirmation at once, since the last call.
func (f *Fleet) MostMoving() int {
	f.moves.Lock()
	defer f.moves.Unlock()
	most := f.moves.most
	f.moves.most = f.moves.now
	return most
}

type moves struct {
	sync.Mutex
	now, most int
}

func (m *moves) add(n int) {
	m.Lock()
	defer m.Unlock()
	m.now += n
	m.most = max(m.most, m.now)
}

func programPaths(set supply.Set) (paths []string, err error) {
	for _, component := range release.Components {
		for _, name := range component.Programs() {
			checksum, err := os.ReadFile(set.Path(name) + ".sha256")
			if err != nil {
				return nil, fmt.Errorf("find the digest of %s: %w", name, err)
			}
			digest, _, _ := strings.Cut(strings.TrimSpace(string(checksum)), " ")
			paths = append(paths, service.Program{Name: name, Digest: digest}.Path())
		}
	}
	slices.Sort(paths)
	return paths, nil
}
