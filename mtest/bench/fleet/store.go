package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
)

// The keys, as docs/store.md has them.
const (
	statusKey  = config.DefaultPrefix + "status"
	refreshKey = config.DefaultPrefix + "refresh"
	clusterKey = config.DefaultPrefix + "cluster"
)

// quickRedial finds the store soon after the daemon has started.
var quickRedial = []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
	Backoff: backoff.Config{BaseDelay: pollPause, Multiplier: 1, MaxDelay: pollPause}, MinConnectTimeout: time.Minute,
})}

// awaitStatus waits until the line that each pass writes is as wanted.
func (s *site) awaitStatus(failure string, wanted func(slipway.ServerStatus) bool) error {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	for ctx.Err() == nil {
		var status slipway.ServerStatus
		if found, err := s.store.Get(ctx, statusKey); err == nil && len(found.Kvs) > 0 && json.Unmarshal(found.Kvs[0].Value, &status) == nil && wanted(status) {
			return nil
		}
		if err := s.pause(pollPause); err != nil {
			return err
		}
	}
	return s.stuck(failure)
}

func (s *site) status() (status slipway.ClusterStatus, err error) {
	text, err := s.ckecli("status", "-o", "full")
	if err == nil {
		err = json.Unmarshal(text, &status)
	}
	return status, err
}

// stuck adds the controller's own account to a failure.
func (s *site) stuck(failure string) error {
	status, err := s.status()
	if err != nil {
		return fmt.Errorf("%s, and there is no status: %w", failure, err)
	}
	for _, d := range status.Plan[:min(len(status.Plan), 5)] {
		failure += fmt.Sprintf("\n  %s (%s) %s%s", d.Summary, d.State, d.WaitsFor, d.Error)
	}
	return fmt.Errorf("%s\n  %s", failure, status.TaskSummary)
}

// writes counts what the controller has changed so far.
type writes struct {
	revision, nodes int64
	api             int
}

func (s *site) countWrites() (w writes, err error) {
	found, err := s.store.Get(s.ctx, statusKey)
	if err != nil {
		return w, err
	}
	w.revision, w.nodes = found.Header.Revision, s.Changes()
	if w.api, err = s.APIWrites(); err == nil && (w.api == 0 || w.nodes == 0) {
		err = fmt.Errorf("the bootstrap seems to have made %d writes to the API server and %d to nodes, so writes are not being counted", w.api, w.nodes)
	}
	return w, err
}

// writesSince counts those to nodes, to the API server, and to keys of the store other than the status.
func (s *site) writesSince(before writes) (int, error) {
	now, err := s.countWrites()
	if err != nil {
		return 0, err
	}
	var keys []string
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	history := s.store.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(before.revision+1))
	for revision := before.revision; revision < now.revision; {
		batch, open := <-history
		if !open || batch.Err() != nil {
			return 0, fmt.Errorf("read the store's history: %w", cmp.Or(batch.Err(), ctx.Err(), io.EOF))
		}
		for _, event := range batch.Events {
			if revision = event.Kv.ModRevision; string(event.Kv.Key) != statusKey {
				keys = append(keys, string(event.Kv.Key))
			}
		}
	}
	total := len(keys) + now.api - before.api + int(now.nodes-before.nodes)
	if slices.Sort(keys); total > 0 {
		s.Logf("  %d writes to nodes, %d to the API server, and to the keys %v", now.nodes-before.nodes, now.api-before.api, slices.Compact(keys))
	}
	return total, nil
}
