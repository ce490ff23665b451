package store

import (
	"cmp"
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
)

// Records returns the newest count records, newest first. A count of 0 means all.
func (s *Store) Records(ctx context.Context, count int) ([]slipway.Record, error) {
	found, err := s.newestRecords(ctx, count)
	if err != nil {
		return nil, err
	}
	records := make([]slipway.Record, len(found.Kvs))
	for i, kv := range found.Kvs {
		if records[i], err = decode[slipway.Record](kv); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (s *Store) newestRecords(ctx context.Context, count int) (*clientv3.GetResponse, error) {
	return s.get(ctx, recordPrefix, clientv3.WithPrefix(), newestFirst(), clientv3.WithLimit(int64(max(count, 0))))
}

// FollowRecords visits the newest count records (0 means all), oldest first, and then each record as it is
// begun or updated. It returns the error of visit, of ctx or of the store.
func (s *Store) FollowRecords(ctx context.Context, count int, visit func(slipway.Record) error) error {
	found, err := s.newestRecords(ctx, count)
	if err != nil {
		return err
	}
	slices.Reverse(found.Kvs)
	for {
		if err := visitRecords(found.Kvs, visit); err != nil {
			return err
		}
		seen := found.Header.Revision
		s.watch(ctx, recordPrefix, seen, func(events []*clientv3.Event) bool {
			kvs := make([]*mvccpb.KeyValue, len(events))
			for i, event := range events {
				kvs[i], seen = event.Kv, event.Kv.ModRevision
			}
			err = visitRecords(kvs, visit)
			return err == nil
		}, clientv3.WithPrefix(), clientv3.WithFilterDelete())
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if found, err = s.get(ctx, recordPrefix, clientv3.WithPrefix(), clientv3.WithMinModRev(seen+1)); err != nil {
			return err
		}
	}
}

func visitRecords(kvs []*mvccpb.KeyValue, visit func(slipway.Record) error) error {
	for _, kv := range kvs {
		record, err := decode[slipway.Record](kv)
		if err != nil {
			return err
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return nil
}
