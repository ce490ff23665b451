package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway/internal/state"
)

const (
	// maxAdded keeps one addition below etcd's limit on the size of a request.
	maxAdded = 6000
	// fanOut lets three levels of transactions share etcd's allowance of 128 operations.
	fanOut = 32
)

func expectations(swaps []state.Swap) (conditions []clientv3.Cmp) {
	for _, s := range swaps {
		if s.Old == nil {
			conditions = append(conditions, absent(s.Key))
		} else {
			conditions = append(conditions, clientv3.Compare(clientv3.Value(s.Key), "=", string(s.Old)))
		}
	}
	return conditions
}

func writes(swaps []state.Swap) (ops []clientv3.Op) {
	for _, s := range swaps {
		if !bytes.Equal(s.Old, s.Value) {
			ops = append(ops, changeOp(s.Change))
		}
	}
	return ops
}

// Swap makes all of up to 100 swaps, or none and fails with state.ErrConflict. Either way the Mirror then shows those keys as they are.
func (l *Leadership) Swap(ctx context.Context, swaps ...state.Swap) error {
	ops := writes(swaps)
	done, err := l.fenced(ctx, clientv3.OpTxn(expectations(swaps), ops, nil))
	switch {
	case err != nil:
		return err
	case !done.Responses[0].GetResponseTxn().GetSucceeded():
		// The revision may be that of a key outside the prefix, which the mirror never sees.
		return errors.Join(state.ErrConflict, l.await(ctx, done.Header.Revision, func(r *replica) bool {
			return slices.ContainsFunc(swaps, func(s state.Swap) bool { return !bytes.Equal(r.values[s.Key], s.Old) })
		}))
	case len(ops) == 0:
		return nil
	}
	return l.await(ctx, done.Header.Revision, nil)
}

// Enqueue adds the entries that add makes of the current state, all or none. It calls add again if others were quicker.
func (s *Store) Enqueue(ctx context.Context, add func(*state.State) ([]state.Swap, error)) error {
	for {
		st, err := s.ReadState(ctx)
		if err != nil {
			return err
		}
		swaps, err := add(st)
		if err != nil {
			return err
		}
		if len(swaps) > maxAdded+1 {
			return fmt.Errorf("%d entries are too many: add at most %d at a time", len(swaps)-1, maxAdded)
		}
		ops := writes(swaps)
		for len(ops) > fanOut {
			var groups []clientv3.Op
			for group := range slices.Chunk(ops, fanOut) {
				groups = append(groups, clientv3.OpTxn(nil, group, nil))
			}
			ops = groups
		}
		// It is sent once: after a lost answer, a second try would queue the same nodes again.
		limited, cancel := context.WithTimeout(ctx, requestLimit)
		done, err := s.kv.Txn(limited).If(expectations(swaps[:1])...).Then(ops...).Commit()
		cancel()
		if err != nil {
			return fmt.Errorf("%s: %w; list the queue to see whether the entries were added", s.where, err)
		}
		if done.Succeeded {
			return nil
		}
	}
}

// EditEntries makes the swaps that edit derives from the current state, and asks again while any entry changes under it.
// Edit must leave out what is already as it wants. made is told of each swap that took effect.
func (s *Store) EditEntries(ctx context.Context, edit func(*state.State) ([]state.Swap, error), made func(state.Swap)) error {
	for again := true; again; {
		st, err := s.ReadState(ctx)
		if err != nil {
			return err
		}
		swaps, err := edit(st)
		if err != nil {
			return err
		}
		again = false
		for batch := range slices.Chunk(swaps, maxBatch) {
			done, err := s.txn(ctx, expectations(batch), writes(batch)...)
			if err != nil {
				return err
			}
			again = again || !done.Succeeded
			for i := 0; done.Succeeded && made != nil && i < len(batch); i++ {
				made(batch[i])
			}
		}
	}
	return nil
}

// SetDisabled sets one of the switches of the queues, such as state.AutoRepairDisabledKey.
func (s *Store) SetDisabled(ctx context.Context, key string, disabled bool) error {
	_, err := s.txn(ctx, nil, clientv3.OpPut(key, strconv.FormatBool(disabled)))
	return err
}
