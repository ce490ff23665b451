package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

func (a *app) clusterSet() *cobra.Command {
	c := &cobra.Command{Use: "set FILE", Short: "Store a cluster file for the controller, without asking or waiting", Args: arguments(1, 1)}
	a.strictFlag(c)
	force := c.Flags().Bool("force", false, forceUsage)
	c.RunE = func(c *cobra.Command, args []string) error {
		cluster, err := a.loadFile(args[0])
		if err != nil {
			return err
		}
		ctx := c.Context()
		return a.withStore(ctx, func(s *session) error {
			st, err := s.store.ReadState(ctx)
			if err != nil {
				return err
			}
			checked, err := s.checkChange(ctx, st, cluster, *force)
			if err == nil {
				_, _, err = s.commit(ctx, checked)
			}
			return err
		})
	}
	return c
}

func (a *app) clusterGet() *cobra.Command {
	return &cobra.Command{
		Use: "get", Short: "Print the stored cluster file", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			current, err := s.store.GetCluster(ctx)
			if errors.Is(err, store.ErrNotFound) {
				return errNoCluster
			} else if err != nil {
				return err
			}
			text, err := clusterfile.Marshal(current.Cluster)
			if err == nil {
				_, err = a.stdout.Write(text)
			}
			return err
		}),
	}
}

func (a *app) clusterHistory() *cobra.Command {
	return &cobra.Command{
		Use: "history", Short: "List the stored generations of the cluster file, newest first", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			history, err := s.store.ClusterHistory(ctx)
			if err != nil {
				return err
			}
			p, err := renderGenerations(history)
			if err != nil {
				return err
			}
			return p.writeTo(a.stdout)
		}),
	}
}

func renderGenerations(history []store.Revision) (_ *page, err error) {
	rows := [][]string{{"GENERATION", "TIME", "AUTHOR", "NAME", "CONTROL PLANES", "WORKERS", "CHANGED"}}
	for i, r := range history {
		changed := []string{"-"}
		if i+1 < len(history) && history[i+1].Generation == r.Generation-1 {
			if changed, err = changedFields(history[i+1].Cluster, r.Cluster); err != nil {
				return nil, err
			}
		}
		when, planes := "-", len(r.Cluster.ControlPlanes())
		if !r.Time.IsZero() {
			when = r.Time.UTC().Format(time.RFC3339)
		}
		rows = append(rows, []string{
			strconv.FormatInt(r.Generation, 10), when, r.Author, r.Cluster.Name, strconv.Itoa(planes), strconv.Itoa(len(r.Cluster.Nodes) - planes),
			strings.Join(changed, ", "),
		})
	}
	var p page
	p.table(rows)
	return &p, nil
}

func (a *app) clusterRollback() *cobra.Command {
	c := &cobra.Command{Use: "rollback [GENERATION]", Short: "Store an earlier cluster file again, by default the one before", Args: arguments(0, 1)}
	yes := c.Flags().BoolP("yes", "y", false, yesUsage)
	force := c.Flags().Bool("force", false, forceUsage)
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		st, err := s.store.ReadState(ctx)
		if err != nil {
			return err
		}
		earlier, err := s.earlierRevision(ctx, st, args)
		if err != nil {
			return err
		}
		// It may have been stored by CKE, or by a Slipway with other rules.
		if err := earlier.Cluster.Validate(); err != nil {
			return fmt.Errorf("generation %d is not valid now: %w", earlier.Generation, err)
		}
		checked, err := s.checkChange(ctx, st, earlier.Cluster, *force)
		if err != nil {
			return err
		}
		if !checked.differs() {
			s.line(markDone, "the stored file is the same as generation %d already", earlier.Generation)
			return nil
		}
		if err := s.review(ctx, checked, *yes); err != nil {
			return err
		}
		generation, _, err := s.commit(ctx, checked)
		if err != nil {
			return err
		}
		s.line(markDone, "stored the file of generation %d as generation %d", earlier.Generation, generation)
		s.noteIfLeaderless(ctx)
		return nil
	})
	return c
}

func (s *session) earlierRevision(ctx context.Context, st *state.State, args []string) (store.Revision, error) {
	generation := generationOf(st) - 1
	if len(args) > 0 {
		var err error
		if generation, err = strconv.ParseInt(args[0], 10, 64); err != nil || generation < 1 {
			return store.Revision{}, fmt.Errorf("%q is not a generation; see `ckecli cluster history`", args[0])
		}
	} else if generation < 1 {
		return store.Revision{}, errors.New("there is no generation before the current one; see `ckecli cluster history`")
	}
	earlier, err := s.store.GetClusterAt(ctx, generation)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("generation %d is %w; see `ckecli cluster history`", generation, store.ErrNotFound)
	}
	return earlier, err
}
