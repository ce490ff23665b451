package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
)

const defaultFollowed = 20

func (a *app) history() *cobra.Command {
	c := &cobra.Command{Use: "history", Short: "Print the records of operations, newest first", Args: arguments(0, 0)}
	limit := c.Flags().IntP("count", "n", 0, "the most records to print; 0 means all, or 20 with --follow")
	follow := c.Flags().BoolP("follow", "f", false, "print oldest first, and then each record whenever it changes")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		if *limit < 0 {
			return fmt.Errorf("--count must not be negative, but is %d", *limit)
		}
		write := func(r slipway.Record) error { return writeJSON(a.stdout, r, "    ") }
		if *follow {
			return s.store.FollowRecords(ctx, cmp.Or(*limit, defaultFollowed), write)
		}
		records, err := s.store.Records(ctx, *limit)
		if err != nil {
			return err
		}
		for _, r := range records {
			if err := write(r); err != nil {
				return err
			}
		}
		return nil
	})
	return c
}

func (a *app) leader() *cobra.Command {
	return &cobra.Command{
		Use: "leader", Short: "Print the host name of the controller that leads", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			name, err := s.store.Leader(ctx)
			if err == nil {
				_, err = fmt.Fprintln(a.stdout, oneLine(name))
			}
			return err
		}),
	}
}
