package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/filelock"
	"github.com/slipway-k8s/slipway/internal/state"
)

// maxBatch leaves room below etcd's 128 operations in a transaction.
const maxBatch = 100

// Leadership is one term of office. Once it is over, every call that reaches the store returns ErrDeposed.
type Leadership struct {
	store  *Store
	lease  clientv3.LeaseID
	key    string
	token  agentapi.Token
	mirror *Mirror
	// The locks are nil on an external etcd.
	campaignLock, leaderLock *filelock.Lock

	life     context.Context
	end      context.CancelFunc
	resigned sync.Once

	records   recordQueue
	published publishedReport
}

// Token is higher than that of every earlier leader.
func (l *Leadership) Token() agentapi.Token { return l.token }

// Done is closed when the leadership is lost or resigned.
func (l *Leadership) Done() <-chan struct{} { return l.life.Done() }

// Mirror follows the store for as long as the leadership lasts.
func (l *Leadership) Mirror() *Mirror { return l.mirror }

// Resign ends the leadership and withdraws its status. It may be called more than once.
func (l *Leadership) Resign() {
	l.resigned.Do(func() {
		l.end()
		if l.lease != clientv3.NoLease {
			l.store.release(l.lease)
		}
		l.leaderLock.Release()
		l.campaignLock.Release()
		l.store.mu.Lock()
		defer l.store.mu.Unlock()
		delete(l.store.leaders, l)
	})
}

func (l *Leadership) stillLeads() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(l.key), "=", l.token.Revision)
}

// fenced runs ops as one, if the leader key is still there.
func (l *Leadership) fenced(ctx context.Context, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	if l.life.Err() != nil {
		return nil, ErrDeposed
	}
	ctx, cancel := endingWith(ctx, l.life)
	defer cancel()
	done, err := l.store.txn(ctx, []clientv3.Cmp{l.stillLeads()}, ops...)
	if err == nil && done.Succeeded {
		return done, nil
	}
	if err == nil || errors.Is(err, ErrOutOfUse) {
		l.end()
	}
	return nil, l.orDeposed(err)
}

func (l *Leadership) orDeposed(err error) error {
	if l.life.Err() != nil {
		return ErrDeposed
	}
	return err
}

// await waits until the mirror has reached a revision, or until sooner, if given, returns true.
func (l *Leadership) await(ctx context.Context, revision int64, sooner func(*replica) bool) error {
	ctx, cancel := endingWith(ctx, l.life)
	defer cancel()
	if err := l.mirror.await(ctx, func(r *replica) bool { return r.revision >= revision || sooner != nil && sooner(r) }); err != nil {
		return l.orDeposed(err)
	}
	return nil
}

// Record writes the changes; up to 100 of them are written together or not at all. When it returns, the Mirror shows them.
func (l *Leadership) Record(ctx context.Context, changes ...state.Change) error {
	// etcd refuses a transaction that names a key twice.
	var distinct []state.Change
	place := make(map[string]int, len(changes))
	for _, c := range changes {
		if !strings.HasPrefix(c.Key, state.Prefix) {
			return fmt.Errorf("record %q: the key is outside %s", c.Key, state.Prefix)
		}
		if i, seen := place[c.Key]; seen {
			distinct[i] = c
		} else {
			place[c.Key], distinct = len(distinct), append(distinct, c)
		}
	}
	for batch := range slices.Chunk(distinct, maxBatch) {
		if err := l.recordBatch(ctx, batch); err != nil {
			return err
		}
	}
	return l.orDeposed(nil)
}

func (l *Leadership) recordBatch(ctx context.Context, batch []state.Change) error {
	done, err := l.fenced(ctx, changeOps(batch)...)
	if err != nil {
		return err
	}
	return l.awaitRecorded(ctx, batch, done.Header.Revision, done.Responses)
}

func (l *Leadership) awaitRecorded(ctx context.Context, batch []state.Change, revision int64, results []*etcdserverpb.ResponseOp) error {
	for _, result := range results {
		if result.GetResponsePut() != nil || result.GetResponseDeleteRange().GetDeleted() > 0 {
			return l.await(ctx, revision, nil)
		}
	}
	// Nothing was written, so the revision may be that of a key outside the prefix, which the mirror never sees.
	return l.await(ctx, revision, func(r *replica) bool {
		return !slices.ContainsFunc(batch, func(c state.Change) bool { return r.values[c.Key] != nil })
	})
}

func changeOps(changes []state.Change) []clientv3.Op {
	ops := make([]clientv3.Op, len(changes))
	for i, c := range changes {
		ops[i] = changeOp(c)
	}
	return ops
}

func changeOp(c state.Change) clientv3.Op {
	if c.Value == nil {
		return clientv3.OpDelete(c.Key)
	}
	return clientv3.OpPut(c.Key, string(c.Value))
}

// CheckCurrent asks the store afresh. It returns ErrDeposed, ErrPaused, or ErrGenerationMismatch if the cluster file has moved on.
func (l *Leadership) CheckCurrent(ctx context.Context, generation int64) error {
	_, err := l.current(ctx, generation)
	return err
}

// RecordIfCurrent writes up to 100 changes of different keys in one transaction, which holds only while CheckCurrent would pass.
func (l *Leadership) RecordIfCurrent(ctx context.Context, generation int64, changes ...state.Change) error {
	for {
		unchanged, err := l.current(ctx, generation)
		if err != nil {
			return err
		}
		done, err := l.fenced(ctx, clientv3.OpTxn(unchanged, changeOps(changes), nil))
		if err != nil {
			return err
		}
		if inner := done.Responses[0].GetResponseTxn(); inner.GetSucceeded() {
			return l.awaitRecorded(ctx, changes, done.Header.Revision, inner.Responses)
		}
	}
}

// current does the work of CheckCurrent, and returns the conditions under which its answer stands.
func (l *Leadership) current(ctx context.Context, generation int64) (unchanged []clientv3.Cmp, err error) {
	done, err := l.fenced(ctx, clientv3.OpGet(pausedKey),
		clientv3.OpGet(clusterKey, clientv3.WithKeysOnly()), clientv3.OpGet(headKey, clientv3.WithKeysOnly()))
	if err != nil {
		return nil, err
	}
	if string(oneAt(done, 0).GetValue()) == "true" {
		return nil, ErrPaused
	}
	// Letting the mirror catch up spares reading the whole file at each check.
	if err := l.await(ctx, max(oneAt(done, 1).GetModRevision(), oneAt(done, 2).GetModRevision()), nil); err != nil {
		return nil, err
	}
	l.mirror.mu.Lock()
	defer l.mirror.mu.Unlock()
	if current := l.mirror.replica.state.Generation; current != generation {
		return nil, fmt.Errorf("%w: it is at generation %d, not %d", ErrGenerationMismatch, current, generation)
	}
	for i, key := range []string{pausedKey, clusterKey, headKey} {
		unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(key), "=", oneAt(done, i).GetModRevision()))
	}
	return unchanged, nil
}
