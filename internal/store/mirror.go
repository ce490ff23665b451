package store

import (
	"context"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// Mirror is a copy of the State that a watch keeps current. While the store is out of reach it keeps the last it saw.
type Mirror struct {
	changed, markChanged chan struct{}

	mu      sync.Mutex
	replica *replica
	writes  lastWrites
	// snapshot is made on demand, so that a burst of writes costs one copy.
	snapshot *state.State
	// advanced is closed and replaced whenever the replica's revision moves.
	advanced chan struct{}
}

// Mirror reads the State, and follows it until ctx ends or the store closes.
func (s *Store) Mirror(ctx context.Context) (*Mirror, error) {
	return s.startMirror(ctx, ctx, s.readAll)
}

func (s *Store) startMirror(ctx, life context.Context, readAll func(context.Context) (update, error)) (*Mirror, error) {
	u, err := readAll(ctx)
	if err != nil {
		return nil, err
	}
	m := &Mirror{changed: make(chan struct{}, 1), markChanged: make(chan struct{}, 1), replica: newReplica(), writes: u.writes, advanced: make(chan struct{})}
	m.replica.apply(u)
	go m.follow(life, s, u.revision, readAll)
	return m, nil
}

func (m *Mirror) follow(ctx context.Context, s *Store, revision int64, readAll func(context.Context) (update, error)) {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	take := func(u update, err error) bool {
		if err == nil {
			revision = u.revision
			m.apply(u)
		}
		return err == nil
	}
	for {
		// One watch over all keys, since separate ones would not keep their order.
		s.watch(ctx, "", revision, func(events []*clientv3.Event) bool { return take(s.readEvents(ctx, events)) }, clientv3.WithPrefix())
		for !take(readAll(ctx)) {
			if wait.Sleep(ctx, rewatchPause) != nil {
				return
			}
		}
	}
}

func (s *Store) readAllAndWrites(ctx context.Context) (update, error) {
	u, err := s.readAll(ctx)
	if err == nil {
		u.writes, err = s.readWrites(ctx, u.revision)
	}
	return u, err
}

func (m *Mirror) apply(u update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.replica.apply(u) {
		m.snapshot = nil
		wait.Wake(m.changed)
	}
	if u.whole {
		m.writes = u.writes
	}
	if m.writes != nil && (m.writes.follow(u.events) || u.whole) {
		wait.Wake(m.markChanged)
	}
	close(m.advanced)
	m.advanced = make(chan struct{})
}

// State returns a snapshot that nobody may change; it is the same pointer until the State changes.
// It fails for as long as a key is damaged.
func (m *Mirror) State() (*state.State, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.replica.err(); err != nil {
		return nil, err
	}
	if m.snapshot == nil {
		m.snapshot = m.replica.state.Clone()
	}
	return m.snapshot, nil
}

// Changed yields one wake-up for any number of changes since the last. It is always the same channel, for one receiver.
func (m *Mirror) Changed() <-chan struct{} { return m.changed }

// await waits until reached, which runs under the lock, returns true.
func (m *Mirror) await(ctx context.Context, reached func(*replica) bool) error {
	for {
		m.mu.Lock()
		done, advanced := reached(m.replica), m.advanced
		m.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
