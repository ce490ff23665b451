package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	requestLimit = 30 * time.Second
	retryPause   = 20 * time.Millisecond
	// rewatchPause keeps a watch that fails at once from spinning.
	rewatchPause = 200 * time.Millisecond
)

// request calls until etcd answers. A call that was cut off may have taken effect, so every write must bear repeating.
func request[T any](ctx context.Context, s *Store, limit time.Duration, call func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	for {
		answer, err := call(limited)
		switch {
		case err == nil:
			return answer, nil
		case s.life.Err() != nil:
			return answer, ErrClosed
		case ctx.Err() != nil:
			return answer, fmt.Errorf("%s: %w", s.where, ctx.Err())
		case limited.Err() != nil:
			return answer, fmt.Errorf("%s did not answer within %s: %w", s.where, limit, s.silenceCause())
		case errors.Is(err, rpctypes.ErrUserEmpty):
			return answer, fmt.Errorf("%s: %w; it wants a login: give config.yml a username and password, or a client certificate", s.where, err)
		case errors.Is(err, rpctypes.ErrPermissionDenied):
			return answer, fmt.Errorf("%s: %w; give the user a role that may read and write all keys under config.yml's prefix", s.where, err)
		case !transient(err):
			return answer, fmt.Errorf("%s: %w", s.where, err)
		}
		_ = wait.Sleep(limited, retryPause)
	}
}

func (s *Store) silenceCause() error {
	if s.host != nil {
		return s.host.silenceCause()
	}
	return errors.New("check that it runs and has a quorum, and the endpoints and TLS settings in config.yml")
}

func transient(err error) bool {
	code := status.Code(err)
	if fromEtcd, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = fromEtcd.Code()
	}
	return code == codes.Unavailable || code == codes.Canceled || code == codes.DeadlineExceeded ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, rpctypes.ErrTooManyRequests)
}

// bound returns a context that also ends with the store.
func (s *Store) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return endingWith(ctx, s.life)
}

func endingWith(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}

func (s *Store) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return request(ctx, s, requestLimit, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.kv.Get(ctx, key, options...)
	})
}

func (s *Store) getOne(ctx context.Context, key string) (*mvccpb.KeyValue, error) {
	found, err := s.get(ctx, key)
	if err != nil {
		return nil, err
	}
	if len(found.Kvs) == 0 {
		return nil, ErrNotFound
	}
	return found.Kvs[0], nil
}

func getJSON[T any](ctx context.Context, s *Store, key string) (value T, err error) {
	kv, err := s.getOne(ctx, key)
	if err != nil {
		return value, err
	}
	return decode[T](kv)
}

// txn runs ops as one, if all conditions hold. On a store that is out of use it returns ErrOutOfUse.
func (s *Store) txn(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	done, err := s.commit(ctx, append([]clientv3.Cmp{absent(gateKey)}, conditions...), ops...)
	if err == nil && !done.Succeeded {
		err = s.refusal(oneAt(done, 0))
	}
	return done, err
}

// rangeAt returns what a transaction's i-th operation read.
func rangeAt(done *clientv3.TxnResponse, i int) []*mvccpb.KeyValue {
	return done.Responses[i].GetResponseRange().GetKvs()
}

// oneAt is the first key of rangeAt, or nil.
func oneAt(done *clientv3.TxnResponse, i int) *mvccpb.KeyValue {
	if kvs := rangeAt(done, i); len(kvs) > 0 {
		return kvs[0]
	}
	return nil
}

// watch hands over the events after a revision until handle returns false, ctx ends or the watch breaks,
// as it does on compaction. The caller then reads afresh and watches again.
func (s *Store) watch(ctx context.Context, key string, after int64, handle func([]*clientv3.Event) bool, options ...clientv3.OpOption) {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	// Without WithRequireLeader, a member that is cut off from the others would keep the watch open and silent.
	for batch := range s.watcher.Watch(clientv3.WithRequireLeader(ctx), key, append(options, clientv3.WithRev(after+1))...) {
		if batch.Err() != nil {
			break
		}
		if len(batch.Events) > 0 && !handle(batch.Events) {
			return
		}
	}
	_ = wait.Sleep(ctx, rewatchPause)
}

func firstEvent([]*clientv3.Event) bool { return false }

func (s *Store) grant(ctx context.Context, ttl time.Duration) (*clientv3.LeaseGrantResponse, error) {
	return request(ctx, s, requestLimit, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return s.client.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
	})
}

func (s *Store) revoke(ctx context.Context, lease clientv3.LeaseID, limit time.Duration) error {
	_, err := request(ctx, s, limit, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
		return s.client.Revoke(ctx, lease)
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil
	}
	return err
}

// release revokes a lease that is no longer needed. If that fails, the lease runs out by itself.
func (s *Store) release(lease clientv3.LeaseID) { _ = s.revoke(s.life, lease, 5*time.Second) }

// announce leaves a wake-up at the start, at each change of a key, and whenever one may have been missed.
func (s *Store) announce(ctx context.Context, changed chan<- struct{}, key string, options ...clientv3.OpOption) {
	ctx, cancel := s.bound(ctx)
	defer cancel()
	for ctx.Err() == nil {
		found, err := s.get(ctx, key, clientv3.WithCountOnly())
		if err != nil {
			_ = wait.Sleep(ctx, rewatchPause)
			continue
		}
		wait.Wake(changed)
		s.watch(ctx, key, found.Header.Revision, func([]*clientv3.Event) bool {
			wait.Wake(changed)
			return true
		}, options...)
	}
}
