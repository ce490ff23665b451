package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/store"
)

func (a *app) status() *cobra.Command {
	c := &cobra.Command{Use: "status", Short: "Show the state of the cluster", Args: arguments(0, 0)}
	format := outputFlag(c, "table (the default on a terminal), json (one line, the default elsewhere) or full (everything, as JSON)", "table", "json", "full")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		if _, onTerminal := terminal(a.stdout); format.value == "json" || format.value == "" && !onTerminal {
			return s.printStatusLine(ctx)
		}
		status, leader, err := s.clusterStatus(ctx)
		switch {
		case errors.Is(err, errNoCluster):
			s.say("no status: no cluster is stored; run `ckecli apply FILE`")
			return exitNoStatus
		case err != nil:
			return err
		case format.value == "full":
			return writeJSON(a.stdout, status, "  ")
		}
		return renderStatus(&status, leader, time.Now()).writeTo(a.stdout)
	})
	return c
}

func (s *session) printStatusLine(ctx context.Context) error {
	line, err := s.store.ServerStatus(ctx)
	if errors.Is(err, store.ErrNotFound) {
		s.say("no status\nOnly a running controller writes this line; `ckecli status -o table` and `-o full` need none.")
		return exitNoStatus
	} else if err != nil {
		return err
	}
	return writeJSON(s.stdout, line, "")
}

// clusterStatus returns the leader's view, or its own if no leader has one. leader is empty if none leads.
func (s *session) clusterStatus(ctx context.Context) (status slipway.ClusterStatus, leader string, err error) {
	st, err := s.readCluster(ctx)
	if err != nil {
		return status, "", err
	}
	if leader, err = s.store.Leader(ctx); err != nil && !errors.Is(err, store.ErrNoLeader) {
		return status, "", err
	}
	report, err := s.store.Report(ctx)
	if errors.Is(err, store.ErrNotFound) || err == nil && report.Status.ObservedGeneration == 0 {
		status, err = s.inspect(ctx, st)
		return status, leader, err
	}
	return report.Status, leader, err
}
