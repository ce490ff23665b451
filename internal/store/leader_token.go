package store

import (
	"context"
	"errors"

	"github.com/slipway-k8s/slipway/internal/agentapi"
)

// LeaderToken returns the living leader's token, or ErrNoLeader. An operator's command that changes a
// node presents it, since a higher one would lock the leader out of that node.
func (s *Store) LeaderToken(ctx context.Context) (agentapi.Token, error) {
	leader, _, err := s.readWithLeader(ctx)
	if err != nil {
		return agentapi.Token{}, err
	}
	identity, err := s.Identity(ctx)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return agentapi.Token{}, err
	}
	return agentapi.Token{Epoch: max(identity.Epoch, firstEpoch), Revision: leader.GetCreateRevision()}, nil
}
