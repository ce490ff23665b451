package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

const (
	keptGenerations = 100
	// maxPlain is etcd's request limit, less room for the rest of the transaction.
	maxPlain = 1536<<10 - 5*maxInline
)

// PutOptions go with a new cluster file.
type PutOptions struct {
	Author string
	// IfGeneration, if set, must be the current generation, which is 0 while there is no cluster.
	IfGeneration *int64
	// Check, if set, may refuse the file. No step of an upgrade begins between the state that it is given and the write.
	Check func(*state.State) error
}

// PutCluster stores c as a new generation, unless it is the current content. It does not validate c.
func (s *Store) PutCluster(ctx context.Context, c *slipway.Cluster, options PutOptions) (generation int64, changed bool, err error) {
	if c == nil {
		return 0, false, errors.New("store the cluster: none is given")
	}
	content, err := json.Marshal(c)
	if err != nil {
		return 0, false, fmt.Errorf("store the cluster: %w", err)
	}
	for {
		t, err := s.readTip(ctx, 0)
		if err != nil {
			return 0, false, err
		}
		var current int64
		if t.exists() {
			current = t.lastGeneration()
		}
		if want := options.IfGeneration; want != nil && *want != current {
			return 0, false, fmt.Errorf("%w: it is at generation %d, not %d", ErrGenerationMismatch, current, *want)
		}
		if t.holds(content) {
			return current, false, nil
		}
		w := clusterWrite{staging: staging{store: s}, tip: t, cluster: c}
		if err := w.check(ctx, options.Check); err != nil {
			return 0, false, err
		}
		written, err := w.advance(ctx, content, options.Author)
		if err != nil {
			return 0, false, fmt.Errorf("store the cluster: %w", err)
		}
		if written {
			return t.lastGeneration() + 1, true, nil
		}
	}
}

func (t tip) holds(content []byte) bool {
	if !t.foreign() {
		return t.head.Digest == service.Digest(content)
	}
	cluster, err := decode[slipway.Cluster](t.plain)
	if err != nil {
		return false
	}
	ours, err := json.Marshal(&cluster)
	return err == nil && string(ours) == string(content)
}

// advance makes content the next generation, unless another writer has got there first.
func (w *clusterWrite) advance(ctx context.Context, content []byte, author string) (bool, error) {
	t := w.tip
	defer w.discard()
	if err := w.archiveForeign(ctx); err != nil {
		return false, err
	}
	e, err := w.archive(ctx, entry{Generation: t.lastGeneration() + 1, Author: author, Time: time.Now().UTC()}, content)
	if err != nil {
		return false, err
	}
	next := head{entry: e}
	if len(content) <= maxPlain {
		next.PlainCreated, next.PlainVersion = t.plain.GetCreateRevision(), t.plain.GetVersion()+1
		w.ops = append(w.ops, clientv3.OpPut(clusterKey, string(content)))
	} else {
		w.ops = append(w.ops, clientv3.OpDelete(clusterKey))
	}
	if written, err := w.commit(ctx, next); written || err != nil {
		return written, err
	}
	// The other writer may be this one, if the first answer was lost.
	stored, err := getJSON[entry](ctx, w.store, numbered(historyPrefix, e.Generation))
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return stored.Content.ID == e.Content.ID, err
}

// ForgetCluster deletes the cluster file, the status, all that leaders recorded of the cluster, and the keys that
// Slipway made for it. The cluster ID is renewed, so a host that was not wiped belongs to another cluster from
// then on. The epoch, the key's fingerprint, host keys, records and history stay, and generations keep rising.
func (s *Store) ForgetCluster(ctx context.Context) error {
	for {
		t, err := s.readTip(ctx, 0)
		if err != nil {
			return err
		}
		if written, err := s.forget(ctx, t); written || err != nil {
			return err
		}
	}
}

func (s *Store) forget(ctx context.Context, t tip) (bool, error) {
	w := clusterWrite{staging: staging{store: s}, tip: t}
	defer w.discard()
	if err := w.archiveForeign(ctx); err != nil {
		return false, err
	}
	renewal, err := s.renewClusterID(ctx)
	if err != nil {
		return false, err
	}
	w.ops = append(append(w.ops, renewal...), stopGenerator())
	w.ops = append(w.ops, clientv3.OpDelete(syncPrefix, clientv3.WithPrefix()))
	w.ops = append(w.ops, clientv3.OpDelete(clusterKey), clientv3.OpDelete(statusKey), clientv3.OpDelete(reportKey),
		clientv3.OpDelete(reportChunkPrefix, clientv3.WithPrefix()), clientv3.OpDelete(state.Prefix, clientv3.WithPrefix()), deleteOwnKeys(),
		clientv3.OpDelete(state.RebootFolder+state.EntriesName, clientv3.WithPrefix()), clientv3.OpDelete(state.RepairFolder+state.EntriesName, clientv3.WithPrefix()))
	return w.commit(ctx, head{entry: entry{Generation: t.lastGeneration()}})
}

// clusterWrite gathers the one transaction that moves the head.
type clusterWrite struct {
	staging
	tip tip
	// cluster is the new file, or nil if it is being forgotten.
	cluster *slipway.Cluster
	// conditions must hold, beside the tip being unchanged.
	conditions []clientv3.Cmp
	ops        []clientv3.Op
	added      int
}

// check lets the write hold only while the recorded versions are those that accepts, which may be nil, has seen.
func (w *clusterWrite) check(ctx context.Context, accepts func(*state.State) error) error {
	if accepts == nil {
		return nil
	}
	st, revision, err := w.store.readState(ctx)
	if err != nil {
		return err
	}
	for _, prefix := range state.VersionPrefixes {
		w.conditions = append(w.conditions, clientv3.Compare(clientv3.ModRevision(prefix), "<", revision+1).WithPrefix())
	}
	return accepts(st)
}

// archiveForeign saves a file that CKE wrote, which is about to be replaced.
func (w *clusterWrite) archiveForeign(ctx context.Context) error {
	if !w.tip.foreign() {
		return nil
	}
	_, err := w.archive(ctx, entry{Generation: w.tip.lastGeneration(), Author: foreignAuthor}, w.tip.plain.Value)
	return err
}

func (w *clusterWrite) archive(ctx context.Context, e entry, content []byte) (entry, error) {
	b, publish, err := w.add(ctx, clusterChunkPrefix, content)
	if err != nil {
		return e, err
	}
	w.ops = append(w.ops, publish...)
	e.Digest, e.Content = service.Digest(content), b
	encoded, err := json.Marshal(e)
	w.ops = append(w.ops, clientv3.OpPut(numbered(historyPrefix, e.Generation), string(encoded)))
	w.added++
	return e, err
}

func (w *clusterWrite) commit(ctx context.Context, next head) (bool, error) {
	entries, err := w.store.history(ctx, w.tip)
	if err != nil {
		return false, err
	}
	for _, old := range entries[min(len(entries), keptGenerations-w.added):] {
		w.ops = append(w.ops, clientv3.OpDelete(numbered(historyPrefix, old.Generation)),
			clientv3.OpDelete(old.Content.folder(clusterChunkPrefix), clientv3.WithPrefix()))
	}
	encoded, err := json.Marshal(next)
	if err != nil {
		return false, err
	}
	w.ops = append(w.ops, clientv3.OpPut(headKey, string(encoded)))
	done, err := w.store.txn(ctx, append(w.tip.unchanged(), w.conditions...), append(w.ops, stampVersionsFor(w.cluster)...)...)
	return err == nil && done.Succeeded, err
}
