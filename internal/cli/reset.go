package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

// pauseLimit bounds the wait for running operations. Going on is safe: a host that was reset refuses their calls.
const pauseLimit = 15 * time.Second

func (a *app) reset() *cobra.Command {
	c := &cobra.Command{
		Use: "reset [NODE]", Short: "Take all that Slipway installed off one host, or destroy the whole cluster", Args: arguments(0, 1),
		Long: `Take all that Slipway installed off one host, or destroy the whole cluster.

Pods are ended without a drain, and keys and etcd's data are deleted. Without NODE, the store
also forgets the cluster and its CAs. A host of another cluster is left alone. It can be repeated.`,
	}
	yes := c.Flags().BoolP("yes", "y", false, yesUsage)
	force := c.Flags().Bool("force", false, "with NODE, go ahead though etcd or the API depends on it; without, forget the cluster though some hosts were not reset")
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		if len(args) > 0 {
			return s.resetNode(ctx, args[0], *yes, *force)
		}
		return s.resetCluster(ctx, *yes, *force)
	})
	return c
}

func (s *session) resetNode(ctx context.Context, name string, yes, force bool) error {
	st, err := s.readCluster(ctx)
	if err != nil {
		return err
	}
	node, err := findNode(st, name)
	if err != nil {
		return err
	}
	check := func() error {
		if force {
			return nil
		}
		status, err := s.inspect(ctx, st)
		if err != nil {
			return err
		}
		if harm := harmOfReset(&status, node.Address); harm != "" {
			return fmt.Errorf("%s was not reset: %s; to go ahead all the same, add --force", node.Name(), harm)
		}
		return nil
	}
	if err := check(); err != nil {
		return err
	}
	s.line(markWarning, "DESTRUCTIVE: this ends the pods on %s without a drain, and deletes its services, keys and etcd data", node.Name())
	if _, inFile := st.Cluster.FindNode(node.Address); inFile {
		s.line(markWarning, "%s is still in the cluster file, so the controller will set it up again", node.Name())
	}
	if err := s.confirm(ctx, yes, "Reset "+node.Name()+"?"); err != nil {
		return err
	}
	if !yes {
		// The answer may have taken minutes.
		if err := check(); err != nil {
			return err
		}
	}
	caller, release, err := s.actAsLeader(ctx)
	if err != nil {
		return err
	}
	defer release()
	failed, err := s.resetHosts(ctx, caller, st.Cluster.SSH, []slipway.Node{node})
	if err == nil && failed > 0 {
		err = fmt.Errorf("%s was not reset", node.Name())
	}
	return err
}

// harmOfReset says what the cluster would lose with a node, or is empty. What is unknown counts as lost.
func harmOfReset(status *slipway.ClusterStatus, address string) string {
	var target slipway.NodeStatus
	var servesAPI, otherAPI, otherCopy bool
	for _, n := range status.Nodes {
		api, _ := findService(n, service.APIServer)
		if n.Address == address {
			target, servesAPI = n, api.Healthy
		} else {
			otherAPI, otherCopy = otherAPI || api.Healthy, otherCopy || n.EtcdHasData
		}
	}
	var isVoter bool
	var voters, othersInSync int
	for _, m := range status.Etcd.Members {
		if m.Learner {
			continue
		}
		voters++
		if m.Address == address {
			isVoter = true
		} else if m.InSync {
			othersInSync++
		}
	}
	switch {
	case target.EtcdHasData && !otherCopy:
		return "it holds the last copy of etcd's data that can be reached"
	case !status.Etcd.Healthy && (isVoter || target.EtcdHasData || target.Unknown != "" && (target.ControlPlane || target.Leaving)):
		return "etcd has no quorum, and may need this node's data to regain it"
	case isVoter && othersInSync <= voters/2:
		return fmt.Sprintf("etcd would lose its quorum, with %d of %s left in sync", othersInSync, count(voters, "member"))
	case servesAPI && !otherAPI:
		return "it runs the last healthy API server"
	case target.Unknown != "":
		return "what it holds is not known: " + target.Unknown
	}
	return ""
}

func (s *session) resetCluster(ctx context.Context, yes, force bool) error {
	asked, err := s.store.ReadState(ctx)
	if err != nil {
		return err
	}
	if asked.Cluster == nil {
		s.line(markDone, "no cluster is stored, so there is nothing to reset")
		return s.store.SetPaused(ctx, false) // An earlier reset may have been cut off just before this step.
	}
	s.line(markWarning, "DESTRUCTIVE: this destroys cluster %s on %s, with all its Kubernetes objects and its CAs",
		asked.Cluster.Name, count(len(allNodes(asked)), "host"))
	if err := s.confirm(ctx, yes, "Destroy "+asked.Cluster.Name+"?"); err != nil {
		return err
	}
	if _, err := s.readUnchanged(ctx, asked); err != nil {
		return err
	}
	if err := s.store.SetPaused(ctx, true); err != nil {
		return err
	}
	if err := s.destroyPaused(ctx, asked, force); err != nil {
		s.line(markWarning, "the cluster stays paused: run `ckecli reset` again to finish, or `ckecli resume` to keep what is left")
		return err
	}
	s.line(markDone, "cluster %s is gone from the store", asked.Cluster.Name)
	return s.store.SetPaused(ctx, false)
}

func (s *session) destroyPaused(ctx context.Context, asked *state.State, force bool) error {
	caller, release, err := s.actAsLeader(ctx)
	if err != nil {
		return err
	}
	defer release()
	if caller.borrowed {
		if err := s.awaitPause(ctx); err != nil {
			return err
		}
	}
	// The roster may have grown until the pause.
	st, err := s.readUnchanged(ctx, asked)
	if err != nil {
		return err
	}
	failed, err := s.resetHosts(ctx, caller, st.Cluster.SSH, allNodes(st))
	if err != nil {
		return err
	}
	if failed > 0 && !force {
		return fmt.Errorf("%s could not be reset; to forget the cluster all the same, add --force", count(failed, "host"))
	}
	if _, err := s.readUnchanged(ctx, asked); err != nil {
		return err
	}
	return s.store.ForgetCluster(ctx)
}

// readUnchanged reads the state, and fails unless its file is the one that the user was asked about.
func (s *session) readUnchanged(ctx context.Context, asked *state.State) (*state.State, error) {
	st, err := s.store.ReadState(ctx)
	if err == nil && generationOf(st) != generationOf(asked) {
		return nil, errors.New("the cluster file has changed meanwhile; see `ckecli cluster history`")
	}
	return st, err
}

// awaitPause waits until the leader has seen the pause, so that it does not take in the hosts that were just cleaned.
func (s *session) awaitPause(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, pauseLimit)
	defer cancel()
	seen := false
	for reports := s.store.WatchReport(limited); ; {
		select {
		case <-limited.Done():
			if ctx.Err() != nil || seen {
				return ctx.Err()
			}
			return errors.New("the controller has not acknowledged the pause; stop it, or try again")
		case <-reports:
		}
		report, err := s.store.BriefReport(ctx)
		if errors.Is(err, store.ErrNotFound) {
			if _, err = s.store.Leader(ctx); errors.Is(err, store.ErrNoLeader) {
				return nil
			}
		}
		if err != nil {
			return err
		}
		seen = report.Status.Paused
		if seen && !slices.ContainsFunc(report.Status.Plan, func(d slipway.Difference) bool { return d.State == slipway.DifferenceRunning }) {
			return nil
		}
	}
}
