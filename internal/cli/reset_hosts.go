package cli

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const maxResets = 100

// leaderVoice is what nodes take changes from.
type leaderVoice struct {
	agentapi.Caller
	// borrowed means that the token is that of a running controller.
	borrowed bool
}

// actAsLeader leads until release is called, or else borrows the leader's token.
func (s *session) actAsLeader(ctx context.Context) (voice leaderVoice, release func(), err error) {
	identity, err := s.store.Identity(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return voice, nil, err
	}
	voice.ClusterID = identity.ClusterID
	for {
		leadership, err := s.store.TryCampaign(ctx, hostName(), leaseTTL)
		if err == nil {
			voice.Token = leadership.Token()
			return voice, leadership.Resign, nil
		} else if !errors.Is(err, store.ErrNotLeader) {
			return voice, nil, err
		}
		if voice.Token, err = s.store.LeaderToken(ctx); !errors.Is(err, store.ErrNoLeader) {
			voice.borrowed = true
			return voice, func() {}, err
		}
		// A leader is just coming or going.
		if err := wait.Sleep(ctx, followTick); err != nil {
			return voice, nil, err
		}
	}
}

// resetHosts prints a verdict for each host, and counts those that may still hold something.
func (s *session) resetHosts(ctx context.Context, voice leaderVoice, settings slipway.SSH, nodes []slipway.Node) (failed int, err error) {
	hosts := fleet.New(fleet.Options{
		Caller: voice.Caller, Pins: s.store, Keys: s.loginKeys, Passphrases: s.passphrases,
		Artifacts: s.artifactCache(), Agent: s.storedAgent(ctx),
	})
	defer hosts.Close()
	s.setLive("resetting " + count(len(nodes), "host"))
	defer s.setLive("")
	hosts.SetNodes(settings, nodes)
	hosts.Settle(ctx)
	seen := hosts.Observe()

	var failures atomic.Int64
	var resets errgroup.Group
	resets.SetLimit(maxResets)
	for _, node := range nodes {
		resets.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := resetHost(ctx, hosts.Node(node.Address), seen[node.Address]); err != nil {
				s.line(markFailed, "reset %s: %v", node.Name(), err)
				failures.Add(1)
			} else {
				s.line(markDone, "reset %s", node.Name())
			}
			return ctx.Err()
		})
	}
	err = resets.Wait()
	return int(failures.Load()), err
}

func resetHost(ctx context.Context, agent agentapi.Node, seen observed.Node) error {
	if seen.Foreign || seen.Report == nil {
		return errors.New(seen.Unknown)
	}
	if !seen.Report.Claimed {
		return nil // The claim comes first and goes last, so nothing of the cluster is there.
	}
	return agent.Reset(ctx)
}
