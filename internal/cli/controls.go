package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/store"
)

func (a *app) constraintsSet() *cobra.Command {
	return &cobra.Command{
		Use: "set NAME VALUE", Short: "Set one constraint", Args: arguments(2, 2),
		Long: `Set one constraint.

  control-plane-count                   a cluster file must have exactly this many control planes
  maximum-unreachable-nodes-for-reboot  no reboot begins while more nodes than this do not answer
  maximum-repair-queue-entries          if above 0, automatic repair adds nothing to a queue this long
  wait-seconds-to-repair-rebooting      automatic repair leaves a rebooting node at least this long
  minimum-workers-rate                  is checked and stored, and has no effect yet`,
		Example: "  ckecli constraints set control-plane-count 3",
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			value, err := strconv.Atoi(args[1])
			if err != nil {
				return fmt.Errorf("the value %q is not a decimal integer", args[1])
			}
			constraints, err := s.store.GetConstraints(ctx)
			if errors.Is(err, store.ErrNotFound) {
				constraints, err = s.firstConstraints(ctx)
			}
			if err != nil {
				return err
			}
			if err := constraints.Set(args[0], value); err != nil {
				return err
			}
			return s.store.PutConstraints(ctx, constraints)
		}),
	}
}

// firstConstraints takes the count from the stored cluster, or setting any other constraint would outlaw that cluster.
func (s *session) firstConstraints(ctx context.Context) (*slipway.Constraints, error) {
	constraints := slipway.DefaultConstraints()
	current, err := s.store.GetCluster(ctx)
	if err == nil {
		constraints.ControlPlaneCount = len(current.Cluster.ControlPlanes())
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	return constraints, nil
}

func (a *app) constraintsShow() *cobra.Command {
	return &cobra.Command{
		Use: "show", Short: "Print the constraints as JSON", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			constraints, err := s.store.GetConstraints(ctx)
			if errors.Is(err, store.ErrNotFound) {
				return fmt.Errorf("%w: no constraint is set; see `ckecli constraints set --help`", store.ErrNotFound)
			} else if err != nil {
				return err
			}
			return writeJSON(a.stdout, constraints, "    ")
		}),
	}
}

func (a *app) retry() *cobra.Command {
	return &cobra.Command{
		Use: "retry", Short: "Let a halted rollout go on, and try all that failed again now", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			cleared, err := s.store.ClearAttempts(ctx)
			if err != nil {
				return err
			}
			if _, err := s.store.RequestRefresh(ctx); err != nil {
				return err
			}
			s.line(markDone, "forgot %s; all that failed will be tried again", count(cleared, "rollout attempt"))
			s.noteIfLeaderless(ctx)
			return nil
		}),
	}
}

func (a *app) pause() *cobra.Command {
	return &cobra.Command{
		Use: "pause", Short: "Stop the controller from starting any operation", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error { return s.store.SetPaused(ctx, true) }),
	}
}

func (a *app) resume() *cobra.Command {
	return &cobra.Command{
		Use: "resume", Short: "End a pause", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error { return s.store.SetPaused(ctx, false) }),
	}
}

func (s *session) noteIfLeaderless(ctx context.Context) {
	if _, err := s.store.Leader(ctx); errors.Is(err, store.ErrNoLeader) {
		s.line(markWarning, "no controller is running, so nothing happens until you start `cke` or run `ckecli apply`")
	}
}
