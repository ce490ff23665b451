package store

import (
	"context"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// vitalPrefixes begin the keys whose loss nothing on a node can make up for.
var vitalPrefixes = []string{
	identityKey, headKey, sealedPrefix, serviceAccountPrefix, sshKeyKey, nodeKeysKey, vaultKey, state.CredentialFolder, state.TrustKey,
}

// lastWrites holds the last revision of each key that counts towards a storefile.Mark.
type lastWrites map[string]int64

// note passes over what a controller writes merely by running, or a converged cluster's copy would never be current.
func (w lastWrites) note(kv *mvccpb.KeyValue) {
	switch key := string(kv.Key); {
	case kv.Lease != 0, key == healthKey, key == refreshKey, key == nextRecordKey, key == gateKey:
	case strings.HasPrefix(key, recordPrefix), strings.HasPrefix(key, leaderPrefix):
	default:
		w[key] = kv.ModRevision
	}
}

// follow reports whether the events changed anything.
func (w lastWrites) follow(events []*clientv3.Event) (changed bool) {
	for _, event := range events {
		key := string(event.Kv.Key)
		before := w[key]
		if delete(w, key); event.Type != clientv3.EventTypeDelete {
			w.note(event.Kv)
		}
		changed = changed || w[key] != before
	}
	return changed
}

func (w lastWrites) mark() storefile.Mark {
	mark := storefile.Mark{Keys: len(w)}
	for key, revision := range w {
		mark.Written = max(mark.Written, revision)
		if revision > mark.Vital && slices.ContainsFunc(vitalPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			mark.Vital = revision
		}
	}
	return mark
}

func writesOf(kvs []*mvccpb.KeyValue) lastWrites {
	w := lastWrites{}
	for _, kv := range kvs {
		w.note(kv)
	}
	return w
}

// readWrites reads at a revision, or if that is 0 at the latest. It reads the values too, since without them etcd leaves out the leases.
func (s *Store) readWrites(ctx context.Context, revision int64) (lastWrites, error) {
	c, err := (&Mover{s}).readAt(ctx, revision)
	return writesOf(c.kvs), err
}

// Mark stands for the store's present content.
func (s *Store) Mark(ctx context.Context) (storefile.Mark, error) {
	w, err := s.readWrites(ctx, 0)
	return w.mark(), err
}

// Mark is that of Store, and is no older than a State that was taken before. Only a Leadership's Mirror keeps it.
func (m *Mirror) Mark() storefile.Mark {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.writes.mark()
}

// MarkChanged is Changed for the Mark.
func (m *Mirror) MarkChanged() <-chan struct{} { return m.markChanged }

// LabelledExport is ExportForBackup, with the label to seal the copy with.
func (s *Store) LabelledExport(ctx context.Context) (*storefile.Copy, storefile.Label, error) {
	exported, err := s.ExportForBackup(ctx)
	if err != nil {
		return nil, storefile.Label{}, err
	}
	c := contentsOf(exported)
	identity, err := c.identity()
	return exported, storefile.Label{
		ClusterID: identity.ClusterID, Epoch: identity.Epoch, Revision: exported.Revision, Time: exported.Time, Mark: writesOf(c.kvs).mark(),
	}, err
}
