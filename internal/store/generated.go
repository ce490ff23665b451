package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
)

// generatedFromKey holds the revision of the template from which the cluster was last generated.
const generatedFromKey = "cluster-revision"

// generatorAuthor is who the history shows for a generated cluster.
const generatorAuthor = "sabakan"

// InventorySettings is one reading of all that steers the queries to an inventory. What is not stored is empty.
type InventorySettings struct {
	URL                        string
	Disabled                   bool
	Variables, RepairVariables []byte
	Template                   *slipway.Cluster
	// TemplateIsNew means that no cluster has been generated from Template.
	TemplateIsNew bool

	templateRevision int64
	unchanged        []clientv3.Cmp
	// values were read at revision, and the newest of them was written at lastWrite.
	revision, lastWrite int64
	values              map[string][]byte
}

// Generates reports whether the generator is at work.
func (i InventorySettings) Generates() bool { return !i.Disabled && i.URL != "" && i.Template != nil }

// InventorySettings reads them.
func (s *Store) InventorySettings(ctx context.Context) (i InventorySettings, err error) {
	keys := []string{string(SabakanURL), SabakanDisabledKey, string(SabakanVariables), string(AutoRepairVariables), sabakanTemplateKey, generatedFromKey, pausedKey, constraintsKey, state.AutoRepairDisabledKey}
	var reads []clientv3.Op
	for _, key := range keys {
		reads = append(reads, clientv3.OpGet(key))
	}
	done, err := s.txn(ctx, nil, reads...)
	if err != nil {
		return i, err
	}
	values := map[string][]byte{}
	for n, key := range keys {
		kv := oneAt(done, n)
		values[key], i.unchanged = kv.GetValue(), append(i.unchanged, clientv3.Compare(clientv3.ModRevision(key), "=", kv.GetModRevision()))
		i.lastWrite = max(i.lastWrite, kv.GetModRevision())
		if key == sabakanTemplateKey && kv != nil {
			i.templateRevision = kv.ModRevision
			if err := json.Unmarshal(kv.Value, &i.Template); err != nil {
				return i, damaged(key, err)
			}
		}
	}
	i.values, i.revision = values, done.Header.Revision
	i.URL, i.Disabled = string(values[string(SabakanURL)]), string(values[SabakanDisabledKey]) == "true"
	i.Variables, i.RepairVariables = values[string(SabakanVariables)], values[string(AutoRepairVariables)]
	i.TemplateIsNew = string(values[generatedFromKey]) != strconv.FormatInt(i.templateRevision, 10)
	return i, nil
}

// StateWith returns the Mirror's State, once that is no older than the settings.
func (l *Leadership) StateWith(ctx context.Context, i InventorySettings) (*state.State, error) {
	// The revision may be that of a key outside the prefix, which the mirror never sees. Only the values tell of a deletion.
	err := l.await(ctx, i.revision, func(r *replica) bool {
		differs := func(key string) bool { return !bytes.Equal(r.values[key], i.values[key]) }
		return r.revision >= i.lastWrite && !slices.ContainsFunc([]string{pausedKey, constraintsKey, state.AutoRepairDisabledKey}, differs)
	})
	if err != nil {
		return nil, err
	}
	return l.mirror.State()
}

// WatchInventorySettings yields a wake-up when they may have changed, or a fresh look is asked for, until ctx ends.
func (s *Store) WatchInventorySettings(ctx context.Context) <-chan struct{} {
	changed := make(chan struct{}, 1)
	for _, prefix := range []string{"sabakan/", "auto-repair/", constraintsKey, pausedKey, refreshKey} {
		go s.announce(ctx, changed, prefix, clientv3.WithPrefix())
	}
	return changed
}

// Generated is a cluster file, and what it was made from.
type Generated struct {
	Cluster *slipway.Cluster
	From    InventorySettings
	// Replaces is the generation of the file before it, or 0.
	Replaces int64
	// Check is as in PutOptions.
	Check func(*state.State) error
	// Leader fences the write. It is nil only for a generator that runs without an election.
	Leader *Leadership
}

// PutGenerated stores a generated cluster. It fails with state.ErrConflict if anything that it was made from has changed.
func (s *Store) PutGenerated(ctx context.Context, g Generated) (changed bool, err error) {
	content, err := json.Marshal(g.Cluster)
	if err != nil {
		return false, err
	}
	t, err := s.readTip(ctx, 0)
	if err != nil {
		return false, err
	}
	if t.exists() && t.lastGeneration() != g.Replaces || !t.exists() && g.Replaces != 0 {
		return false, state.ErrConflict
	}
	w := clusterWrite{staging: staging{store: s}, tip: t, cluster: g.Cluster, conditions: slices.Clone(g.From.unchanged)}
	if err := w.check(ctx, g.Check); err != nil {
		return false, err
	}
	w.ops = append(w.ops, clientv3.OpPut(generatedFromKey, strconv.FormatInt(g.From.templateRevision, 10)))
	if g.Leader != nil {
		w.conditions = append([]clientv3.Cmp{g.Leader.stillLeads()}, w.conditions...)
	}
	var written bool
	if changed = !t.holds(content); changed {
		written, err = w.advance(ctx, content, generatorAuthor)
	} else {
		var done *clientv3.TxnResponse
		done, err = s.txn(ctx, append(t.unchanged(), w.conditions...), w.ops...)
		written = err == nil && done.Succeeded
	}
	if err == nil && !written {
		err = state.ErrConflict
	}
	if err != nil && !errors.Is(err, state.ErrConflict) {
		err = fmt.Errorf("store the generated cluster: %w", err)
	}
	return changed && err == nil, err
}

// stopGenerator keeps a cluster that was reset from being built again at once.
func stopGenerator() clientv3.Op {
	return clientv3.OpTxn([]clientv3.Cmp{absent(sabakanTemplateKey)}, nil, []clientv3.Op{clientv3.OpPut(SabakanDisabledKey, "true")})
}
