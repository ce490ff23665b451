package store

import (
	"context"
	"encoding/json"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
)

// GetConstraints returns ErrNotFound until constraints are put.
func (s *Store) GetConstraints(ctx context.Context) (*slipway.Constraints, error) {
	c, err := getJSON[slipway.Constraints](ctx, s, constraintsKey)
	if err != nil {
		return nil, err
	}
	return &c, nil
}

// PutConstraints replaces all constraints.
func (s *Store) PutConstraints(ctx context.Context, c *slipway.Constraints) error {
	encoded, err := json.Marshal(c)
	if err == nil {
		_, err = s.txn(ctx, nil, clientv3.OpPut(constraintsKey, string(encoded)))
	}
	return err
}

// SetPaused sets State.Paused.
func (s *Store) SetPaused(ctx context.Context, paused bool) error {
	_, err := s.txn(ctx, nil, clientv3.OpPut(pausedKey, strconv.FormatBool(paused)))
	return err
}

// EndPause is for EditEntries, while State.Paused is true.
func EndPause() state.Swap {
	return state.Swap{Change: state.Change{Key: pausedKey, Value: []byte("false")}, Old: []byte("true")}
}

// RequestRefresh raises State.Refresh to at least the number that it returns.
func (s *Store) RequestRefresh(ctx context.Context) (int64, error) {
	done, err := s.txn(ctx, nil, clientv3.OpPut(refreshKey, ""))
	if err != nil {
		return 0, err
	}
	return done.Header.Revision, nil
}

// ClearAttempts deletes every state.Attempt, which lets a halted rollout go on, and returns how many there were.
func (s *Store) ClearAttempts(ctx context.Context) (int, error) {
	done, err := s.txn(ctx, nil, clientv3.OpDelete(state.AttemptPrefix, clientv3.WithPrefix()))
	if err != nil {
		return 0, err
	}
	return int(done.Responses[0].GetResponseDeleteRange().GetDeleted()), nil
}
