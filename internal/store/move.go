package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/version"
)

const (
	// firstKey and noEnd span all keys.
	firstKey, noEnd = "\x00", "\x00"
	// pageSize keeps an answer far below gRPC's 2 GiB, even if every value is as large as etcd allows.
	pageSize = 256
)

// Mover copies a whole store out or in. Unlike a Store, it also opens one that is out of use.
type Mover struct{ store *Store }

// OpenMover is Open for a Mover.
func OpenMover(ctx context.Context, cfg config.Config) (*Mover, error) {
	s, err := openUngated(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &Mover{s}, nil
}

// Close is that of Store.
func (m *Mover) Close() error { return m.store.Close() }

// String names the store.
func (m *Mover) String() string { return m.store.where }

// ClusterID is empty if Slipway has never led the store.
func (m *Mover) ClusterID(ctx context.Context) (string, error) {
	identity, err := m.store.Identity(ctx)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return identity.ClusterID, err
}

// ClusterIDOf is ClusterID for a copy.
func ClusterIDOf(c *storefile.Copy) (string, error) {
	identity, err := contentsOf(c).identity()
	return identity.ClusterID, err
}

// contents is a store at one revision, without what belongs to running programs.
type contents struct {
	kvs      []*mvccpb.KeyValue
	revision int64
	gateKV   *mvccpb.KeyValue
	gate     gate
}

func (m *Mover) read(ctx context.Context) (contents, error) { return m.readAt(ctx, 0) }

func (m *Mover) readAt(ctx context.Context, revision int64) (c contents, err error) {
	c.revision = revision
	for from := firstKey; ; {
		page, err := m.store.get(ctx, from, clientv3.WithRange(noEnd), clientv3.WithRev(c.revision), clientv3.WithLimit(pageSize))
		if err != nil {
			return c, err
		}
		if c.revision == 0 {
			c.revision = page.Header.Revision
		}
		for _, kv := range page.Kvs {
			from = string(kv.Key) + "\x00"
			if string(kv.Key) == gateKey {
				c.gateKV = kv
			} else if kv.Lease == 0 && !strings.HasPrefix(string(kv.Key), leaderPrefix) {
				c.kvs = append(c.kvs, kv)
			}
		}
		if !page.More {
			break
		}
	}
	if c.gateKV != nil {
		c.gate, err = decode[gate](c.gateKV)
	}
	return c, err
}

func (c contents) find(key string) *mvccpb.KeyValue {
	for _, kv := range c.kvs {
		if string(kv.Key) == key {
			return kv
		}
	}
	return nil
}

// identity is zero if Slipway has never led the store.
func (c contents) identity() (Identity, error) {
	if kv := c.find(identityKey); kv != nil {
		return decode[Identity](kv)
	}
	return Identity{}, nil
}

// firstOfValue returns a key that an idle controller would not have written, or nothing.
func (c contents) firstOfValue() string {
	for _, kv := range c.kvs {
		switch key := string(kv.Key); key {
		case formatKey, configVersionKey, identityKey, healthKey, refreshKey, nextRecordKey:
		default:
			return key
		}
	}
	return ""
}

// Export reads all keys that have no lease, at one revision. A retired store can be exported again.
func (m *Mover) Export(ctx context.Context) (*storefile.Copy, error) {
	c, err := m.read(ctx)
	switch {
	case err != nil:
		return nil, err
	case c.gateKV != nil && c.gate.Retirement == nil:
		return nil, m.store.refusal(c.gateKV)
	case c.firstOfValue() == "":
		return nil, fmt.Errorf("%s holds nothing to export; check the user, --state-dir and --config", m)
	}
	exported := &storefile.Copy{Header: storefile.Header{
		Time: time.Now().UTC(), Slipway: version.Version, Source: m.String(), Revision: c.revision, Retired: c.gateKV != nil,
	}}
	for _, kv := range c.kvs {
		exported.Entries = append(exported.Entries,
			storefile.Entry{Key: kv.Key, Value: kv.Value, CreateRevision: kv.CreateRevision, ModRevision: kv.ModRevision, Version: kv.Version})
	}
	return exported, nil
}

// Retire puts the store out of use and deposes its leader, so that an Export after it misses no write.
// undo is for a copy that nobody got. It does nothing if the store was out of use before.
func (m *Mover) Retire(ctx context.Context, r Retirement) (undo func(context.Context) error, err error) {
	g := gate{ID: rand.Text(), Time: time.Now().UTC(), Retirement: &r}
	depose := deleteAround(leaderPrefix, clientv3.GetPrefixRangeEnd(leaderPrefix), gateLeaderKey)
	_, err = m.store.commit(ctx, []clientv3.Cmp{absent(gateKey)}, append(depose, g.close()...)...)
	return func(ctx context.Context) error {
		_, err := m.store.commit(ctx, g.stands(), openGate()...)
		return err
	}, err
}

// Retirement returns an error unless the store is retired.
func (m *Mover) Retirement(ctx context.Context) (Retirement, error) {
	g, err := getJSON[gate](ctx, m.store, gateKey)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return Retirement{}, err
	}
	if g.Retirement == nil {
		return Retirement{}, m.notRetired()
	}
	return *g.Retirement, nil
}

func (m *Mover) notRetired() error { return fmt.Errorf("%s is not retired", m) }

// Unretire puts a retired store back in use. Nodes may have seen its successor, so it gets a new epoch, which is at least minEpoch.
func (m *Mover) Unretire(ctx context.Context, minEpoch int64) error {
	c, err := m.read(ctx)
	if err != nil {
		return err
	}
	if c.gate.Retirement == nil {
		return m.notRetired()
	}
	identity, err := c.identity()
	if err != nil {
		return err
	}
	return m.reopen(ctx, c.gate, identity, nextEpoch(minEpoch, identity.Epoch))
}

// nextEpoch follows the clock, since no store knows of the epochs that its copies have used.
func nextEpoch(least, last int64) int64 { return max(least, last+1, time.Now().UnixMilli()) }

// reopen lifts a gate and sets the epoch, as one. A store without an identity has led no node, and stays without.
func (m *Mover) reopen(ctx context.Context, g gate, identity Identity, epoch int64) error {
	ops := openGate()
	if identity.ClusterID != "" {
		identity.Epoch = epoch
		encoded, err := json.Marshal(identity)
		if err != nil {
			return err
		}
		ops = append(ops, clientv3.OpPut(identityKey, string(encoded)))
	}
	done, err := m.store.commit(ctx, g.stands(), ops...)
	if err != nil || done.Succeeded {
		return err
	}
	// The other writer may be this one, if the first answer was lost.
	if stored, err := m.store.Identity(ctx); err == nil && oneAt(done, 0) == nil && stored.Epoch == epoch {
		return nil
	}
	return m.overtaken()
}

func (m *Mover) overtaken() error {
	return fmt.Errorf("another `ckecli store` command has changed %s meanwhile, so this one gave way", m)
}
