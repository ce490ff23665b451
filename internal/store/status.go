package store

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
)

// Report is the leader's whole view of the cluster.
type Report struct {
	Status slipway.ClusterStatus `json:"status"`
	// Refresh is the State.Refresh that the view answers.
	Refresh int64 `json:"refresh"`
	// Interval is the leader's longest pause between passes, or 0 if it does not say.
	Interval time.Duration `json:"interval,omitempty"`
}

// readPublished returns a key, and etcd's revision, if the living leader wrote it.
func (s *Store) readPublished(ctx context.Context, key string) (*mvccpb.KeyValue, int64, error) {
	leader, done, err := s.readWithLeader(ctx, clientv3.OpGet(key))
	if errors.Is(err, ErrNoLeader) {
		return nil, 0, ErrNotFound
	}
	if err != nil {
		return nil, 0, err
	}
	kv := oneAt(done, 1)
	if kv == nil || kv.Lease != leader.Lease {
		return nil, 0, ErrNotFound
	}
	return kv, done.Header.Revision, nil
}

// ServerStatus returns the living leader's status, or ErrNotFound.
func (s *Store) ServerStatus(ctx context.Context) (slipway.ServerStatus, error) {
	kv, _, err := s.readPublished(ctx, statusKey)
	if err != nil {
		return slipway.ServerStatus{}, err
	}
	return decode[slipway.ServerStatus](kv)
}

// Report returns the living leader's report, or ErrNotFound.
func (s *Store) Report(ctx context.Context) (Report, error) {
	report, err := s.readWholeReport(ctx)
	if errors.Is(err, rpctypes.ErrCompacted) {
		// A fleet's parts take long enough to read for a compaction to fall in between. The next is minutes away.
		return s.readWholeReport(ctx)
	}
	return report, err
}

func (s *Store) readWholeReport(ctx context.Context) (Report, error) {
	report, parts, revision, err := s.readReport(ctx)
	if err != nil || len(parts) == 0 {
		return report, err
	}
	report.Status.Nodes = make([]slipway.NodeStatus, 0, len(report.Status.Nodes))
	for _, part := range parts {
		nodes, err := unpackReport[[]slipway.NodeStatus](ctx, s, part, revision)
		if err != nil {
			return Report{}, err
		}
		report.Status.Nodes = append(report.Status.Nodes, nodes...)
	}
	return report, nil
}

// BriefReport is Report for those who need none of the nodes' labels and services, which are most of a fleet's.
func (s *Store) BriefReport(ctx context.Context) (Report, error) {
	report, _, _, err := s.readReport(ctx)
	return report, err
}

func (s *Store) readReport(ctx context.Context) (brief Report, parts []blob, revision int64, err error) {
	kv, revision, err := s.readPublished(ctx, reportKey)
	if err != nil {
		return brief, nil, 0, err
	}
	index, err := decode[reportIndex](kv)
	if err == nil {
		brief, err = unpackReport[Report](ctx, s, index.blob, revision)
	}
	return brief, index.Parts, revision, err
}

func unpackReport[T any](ctx context.Context, s *Store, b blob, revision int64) (value T, err error) {
	content, err := s.unpack(ctx, reportChunkPrefix, b, revision)
	if err != nil {
		return value, err
	}
	return decode[T](&mvccpb.KeyValue{Key: []byte(reportKey), Value: content})
}

// WatchReport yields a wake-up once it is watching, and then whenever the report may have changed or gone,
// until ctx ends. The channel is never closed. A killed leader's report goes unannounced until its lease ends.
func (s *Store) WatchReport(ctx context.Context) <-chan struct{} {
	changed := make(chan struct{}, 1)
	go s.announce(ctx, changed, reportKey)
	return changed
}
