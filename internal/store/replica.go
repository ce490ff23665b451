package store

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/state"
)

// update takes a replica to a revision of etcd.
type update struct {
	revision int64
	changes  []state.Change
	// whole means that the keys which changes lacks are gone.
	whole bool
	// cluster is nil if the cluster file is untouched.
	cluster *clusterReading
	// A Mirror gets its Mark from the writes of a whole update, and from the events of any other.
	writes lastWrites
	events []*clientv3.Event
}

type clusterReading struct {
	Revision
	damage error
}

// ReadState reads the store once. With no cluster stored, State.Cluster is nil.
func (s *Store) ReadState(ctx context.Context) (*state.State, error) {
	st, _, err := s.readState(ctx)
	return st, err
}

func (s *Store) readState(ctx context.Context) (st *state.State, revision int64, err error) {
	u, err := s.readAll(ctx)
	if err != nil {
		return nil, 0, err
	}
	r := newReplica()
	r.apply(u)
	if err := r.err(); err != nil {
		return nil, 0, err
	}
	return &r.state, u.revision, nil
}

func (s *Store) readAll(ctx context.Context) (update, error) {
	reads := []clientv3.Op{clientv3.OpGet(pausedKey), clientv3.OpGet(refreshKey)}
	for _, prefix := range state.Prefixes {
		reads = append(reads, clientv3.OpGet(prefix, clientv3.WithPrefix()))
	}
	done, err := s.txn(ctx, nil, reads...)
	if err != nil {
		return update{}, err
	}
	u := update{revision: done.Header.Revision, whole: true}
	for i := range done.Responses {
		for _, kv := range rangeAt(done, i) {
			u.changes = append(u.changes, putChange(kv))
		}
	}
	u.cluster, err = s.readCluster(ctx, u.revision)
	return u, err
}

func (s *Store) readEvents(ctx context.Context, events []*clientv3.Event) (u update, err error) {
	u.revision, u.events = events[len(events)-1].Kv.ModRevision, events
	clusterTouched := false
	for _, event := range events {
		switch key := string(event.Kv.Key); {
		case key == clusterKey || key == headKey:
			clusterTouched = true
		case key != pausedKey && key != refreshKey && !slices.ContainsFunc(state.Prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }):
		case event.Type == clientv3.EventTypeDelete:
			u.changes = append(u.changes, state.Change{Key: key})
		default:
			u.changes = append(u.changes, putChange(event.Kv))
		}
	}
	if clusterTouched {
		u.cluster, err = s.readCluster(ctx, u.revision)
	}
	return u, err
}

func putChange(kv *mvccpb.KeyValue) state.Change {
	if string(kv.Key) == refreshKey {
		return state.Change{Key: refreshKey, Value: strconv.AppendInt(nil, kv.ModRevision, 10)}
	}
	c := state.Change{Key: string(kv.Key), Value: append([]byte{}, kv.Value...)} // nil would mean deleted.
	if strings.HasPrefix(c.Key, state.ResourceFolder) {
		c.Revision = kv.ModRevision
	}
	return c
}

func (s *Store) readCluster(ctx context.Context, revision int64) (*clusterReading, error) {
	var reading clusterReading
	t, err := s.readTip(ctx, revision)
	if err == nil && t.exists() {
		reading.Revision, err = s.current(ctx, t)
	}
	if _, unreadable := errors.AsType[*damageError](err); unreadable {
		reading.damage, err = err, nil
	}
	return &reading, err
}

// replica is a State with the raw values behind it, which tell a change from a rewrite.
type replica struct {
	state    state.State
	revision int64
	values   map[string][]byte
	damage   map[string]error
}

func newReplica() *replica { return &replica{values: map[string][]byte{}, damage: map[string]error{}} }

// apply reports whether anything changed.
func (r *replica) apply(u update) (changed bool) {
	r.revision = u.revision
	if u.whole {
		gone := maps.Clone(r.values)
		for _, c := range u.changes {
			delete(gone, c.Key)
		}
		for key := range gone {
			u.changes = append(u.changes, state.Change{Key: key})
		}
	}
	for _, c := range u.changes {
		changed = r.set(c) || changed
	}
	if c := u.cluster; c != nil && (c.Generation != r.state.Generation || c.damage != nil || r.damage[clusterKey] != nil) {
		r.state.Cluster, r.state.Generation = c.Cluster, c.Generation
		r.note(clusterKey, c.damage)
		changed = true
	}
	return changed
}

func (r *replica) set(c state.Change) bool {
	if old, had := r.values[c.Key]; had == (c.Value != nil) && bytes.Equal(old, c.Value) {
		return false
	}
	if c.Value == nil {
		delete(r.values, c.Key)
	} else {
		r.values[c.Key] = c.Value
	}
	switch c.Key {
	case pausedKey:
		was := r.state.Paused
		r.state.Paused = string(c.Value) == "true"
		return r.state.Paused != was
	case refreshKey:
		r.state.Refresh, _ = strconv.ParseInt(string(c.Value), 10, 64) // Deleted reads as 0.
	default:
		err := r.state.Apply(c)
		if c.Value == nil {
			err = nil // Deleting a key with a malformed name mends it.
		}
		r.note(c.Key, err)
	}
	return true
}

func (r *replica) note(key string, damage error) {
	if damage == nil {
		delete(r.damage, key)
	} else {
		r.damage[key] = damage
	}
}

func (r *replica) err() error {
	if len(r.damage) == 0 {
		return nil
	}
	return r.damage[slices.Min(slices.Collect(maps.Keys(r.damage)))]
}
