package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/storefile"
)

// ImportOptions go with an import.
type ImportOptions struct {
	// MinEpoch is for when a clock that was ahead has set an epoch before.
	MinEpoch int64
	// Pause leaves the cluster paused.
	Pause bool
	// Replace accepts a retired store that is not known to be of the copy's cluster.
	Replace bool
	// Accepted, if set, runs when all checks have passed and before the first write. Its error ends the import.
	Accepted func() error
}

// Import fills the store with a copy, under a new epoch. The store must be unused, half imported, or a retired one
// of the copy's key and cluster that is no newer than the copy.
// From the first write to the last it is out of use, so nobody ever sees a part of the copy.
func (m *Mover) Import(ctx context.Context, from *storefile.Copy, options ImportOptions) error {
	source := contentsOf(from)
	if kv := source.find(formatKey); kv != nil {
		if err := checkFormatVersion("the export", kv.Value); err != nil {
			return err
		}
	}
	identity, err := source.identity()
	if err != nil {
		return err
	}
	t := tip{plain: source.find(clusterKey), headKV: source.find(headKey)}
	if err := t.interpret(); err != nil {
		return err
	}
	g, err := m.beginImport(ctx, identity, from.Revision, options)
	if err != nil {
		return err
	}
	err = m.putAll(ctx, g, source.kvs)
	if err == nil {
		err = m.rebaseHead(ctx, g, t)
	}
	if err == nil {
		err = m.rebaseGenerator(ctx, g, source)
	}
	if err == nil && options.Pause {
		err = m.writeBehind(ctx, g, clientv3.OpPut(pausedKey, "true"))
	}
	if err == nil {
		identity.Origin = Origin{Epoch: identity.Epoch, Revision: from.Revision}
		err = m.reopen(ctx, g, identity, g.Epoch)
	}
	if err != nil {
		return fmt.Errorf("%w; the store is out of use until an import finishes", err)
	}
	return nil
}

// Unused reports whether the store holds nothing, or only a part of an import.
func (m *Mover) Unused(ctx context.Context) (bool, error) {
	c, err := m.read(ctx)
	return err == nil && c.gate.Retirement == nil && c.checkRoom() == nil, err
}

func contentsOf(from *storefile.Copy) (c contents) {
	for _, e := range from.Entries {
		c.kvs = append(c.kvs, &mvccpb.KeyValue{Key: e.Key, Value: e.Value, CreateRevision: e.CreateRevision, ModRevision: e.ModRevision, Version: e.Version})
	}
	return c
}

// beginImport empties the store and closes its gate, as one.
func (m *Mover) beginImport(ctx context.Context, incoming Identity, revision int64, options ImportOptions) (gate, error) {
	for {
		target, err := m.read(ctx)
		if err != nil {
			return gate{}, err
		}
		present, err := target.identity()
		if err != nil {
			return gate{}, err
		}
		if target.gate.Retirement != nil {
			err = target.checkSuccessor(present, incoming, revision, options.Replace)
		} else {
			err = target.checkRoom()
		}
		if err != nil {
			return gate{}, fmt.Errorf("%s %w, so nothing was changed; import into a new state folder, or under a new prefix", m, err)
		}
		if options.Accepted != nil {
			if err := options.Accepted(); err != nil {
				return gate{}, err
			}
			options.Accepted = nil
		}
		g := gate{ID: rand.Text(), Time: time.Now().UTC(), Epoch: nextEpoch(options.MinEpoch, max(incoming.Epoch, present.Epoch, target.gate.Epoch))}
		unchanged := clientv3.Compare(clientv3.ModRevision(firstKey), "<", target.revision+1).WithRange(noEnd)
		done, err := m.store.commit(ctx, []clientv3.Cmp{unchanged}, append(deleteAround(firstKey, noEnd, gateLeaderKey, gateKey), g.close()...)...)
		if err != nil || done.Succeeded {
			return g, err
		}
	}
}

// checkSuccessor refuses a copy, read at revision, that does not carry on from this retired store.
func (c contents) checkSuccessor(present, incoming Identity, revision int64, replace bool) error {
	switch same := present.ClusterID != "" && present.ClusterID == incoming.ClusterID; {
	case present.KeyFingerprint != incoming.KeyFingerprint:
		return errors.New("is the retired store of another cluster")
	case !same && !replace:
		return errors.New("is retired, but may be another cluster's: it and the export share no cluster ID " +
			"(a reset renews the ID, and a store that Slipway never led has none; --replace deletes its content all the same)")
	// Within one epoch, revisions are those of one etcd.
	case same && (incoming.Epoch < present.Epoch || incoming.Epoch == present.Epoch && revision < c.gateKV.ModRevision):
		return errors.New("is retired, but newer than the export (`ckecli store unretire` puts it back in use)")
	}
	return nil
}

func (c contents) checkRoom() error {
	switch key := c.firstOfValue(); {
	case c.gateKV != nil || key == "":
		return nil
	case c.find(clusterKey) != nil:
		return errors.New("holds a cluster")
	default:
		return fmt.Errorf("is in use: it holds the key %q", key)
	}
}

func (m *Mover) putAll(ctx context.Context, g gate, kvs []*mvccpb.KeyValue) error {
	for len(kvs) > 0 {
		var ops []clientv3.Op
		for size := 0; len(kvs) > 0 && len(ops) < maxBatch; kvs = kvs[1:] {
			if size += len(kvs[0].Key) + len(kvs[0].Value); size > chunkSize && len(ops) > 0 {
				break
			}
			ops = append(ops, clientv3.OpPut(string(kvs[0].Key), string(kvs[0].Value)))
		}
		if err := m.writeBehind(ctx, g, ops...); err != nil {
			return err
		}
	}
	return nil
}

// writeBehind writes only while the import's own gate stands.
func (m *Mover) writeBehind(ctx context.Context, g gate, ops ...clientv3.Op) error {
	done, err := m.store.commit(ctx, g.stands(), ops...)
	if err == nil && !done.Succeeded {
		return m.overtaken()
	}
	return err
}

// rebaseHead ties the head to the plain key's new numbers, so that CKE's writes to the source keep counting as generations.
func (m *Mover) rebaseHead(ctx context.Context, g gate, source tip) error {
	if source.plain == nil && source.headKV == nil {
		return nil
	}
	plain, err := m.store.getOne(ctx, clusterKey)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	next := source.head
	next.PlainCreated, next.PlainVersion = plain.GetCreateRevision(), plain.GetVersion()-source.foreignWrites
	encoded, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return m.writeBehind(ctx, g, clientv3.OpPut(headKey, string(encoded)))
}

// rebaseGenerator keeps a template used if it was, and unused if it was not.
func (m *Mover) rebaseGenerator(ctx context.Context, g gate, source contents) error {
	noted, template := source.find(generatedFromKey), source.find(sabakanTemplateKey)
	if noted == nil {
		return nil
	}
	var revision int64
	if template != nil && string(noted.Value) == strconv.FormatInt(template.ModRevision, 10) {
		imported, err := m.store.getOne(ctx, sabakanTemplateKey)
		if err != nil {
			return err
		}
		revision = imported.ModRevision
	}
	return m.writeBehind(ctx, g, clientv3.OpPut(generatedFromKey, strconv.FormatInt(revision, 10)))
}
