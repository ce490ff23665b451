package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
)

var repairs = queue[slipway.RepairEntry]{
	name:     "repair",
	stored:   func(st *state.State) state.Queue[slipway.RepairEntry] { return st.Repairs },
	reported: func(status *slipway.ClusterStatus) []slipway.RepairEntry { return status.RepairQueue.Entries },
	underWay: slipway.RepairEntry.UnderWay,
	parts:    func(e *slipway.RepairEntry) (int64, *slipway.QueueProgress) { return e.Index, &e.QueueProgress },
}

func markDeleted(e *slipway.RepairEntry) bool {
	was := e.Deleted
	e.Deleted = true
	return !was
}

func (a *app) repairQueue() *cobra.Command {
	return group("repair-queue", "Repair machines by the procedures in the cluster file", append(
		a.switchCommands("the repair queue", state.RepairFolder+state.DisabledName, func(st *state.State) bool { return st.Repairs.Disabled }),
		a.repairAdd(), a.repairWait(), repairs.resetBackOff(a),
		repairs.editCommand(a, "delete INDEX", "Delete one entry, which cancels it if it is not finished", 1, markDeleted),
		a.repairDeleteAll("finished", true), a.repairDeleteAll("unfinished", false),
		&cobra.Command{
			Use: "list", Short: "Print the entries as JSON, and why each waits or failed", Args: arguments(0, 0),
			RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
				entries, err := repairs.list(ctx, s)
				if err != nil {
					return err
				}
				return writeJSON(a.stdout, entries, "    ")
			}),
		},
	)...)
}

func (a *app) repairAdd() *cobra.Command {
	return &cobra.Command{
		Use: "add OPERATION MACHINE_TYPE ADDRESS [SERIAL]", Short: "Queue a repair of a node, or of a machine outside the cluster", Args: arguments(3, 4),
		Example: "  ckecli repair-queue add unreachable ipmi 192.0.2.12",
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			entry := slipway.RepairEntry{Operation: args[0], MachineType: args[1], Address: slipway.CanonicalAddress(args[2]), Serial: strings.Join(args[3:], "")}
			// The address becomes an argument of the operator's commands.
			if entry.Address == "" || entry.Address[0] == '-' || strings.ContainsFunc(entry.Address, func(r rune) bool { return r <= ' ' }) {
				return fmt.Errorf("%q is not an address or a host name", entry.Address)
			}
			st, err := s.readCluster(ctx)
			if err != nil {
				return err
			}
			if _, err := st.Cluster.Repair.FindOperation(entry.MachineType, entry.Operation); err != nil {
				return err
			}
			// Under its name, a node would pass for a machine outside the cluster, and be neither drained nor guarded.
			if node, found := st.Cluster.FindNode(strings.ToLower(entry.Address)); found {
				entry.Address = node.Address
			}
			if err := s.store.Enqueue(ctx, func(now *state.State) ([]state.Swap, error) { return now.AddRepair(entry), nil }); err != nil {
				return err
			}
			repairs.noteIfIdle(ctx, s, st)
			return nil
		}),
	}
}

func (a *app) repairDeleteAll(which string, finished bool) *cobra.Command {
	return &cobra.Command{
		Use: "delete-" + which, Short: "Delete every " + which + " entry, and print their indexes", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			indexes, err := repairs.edit(ctx, s, nil, func(e *slipway.RepairEntry) bool { return e.Finished() == finished && markDeleted(e) })
			var p page
			for _, index := range indexes {
				p.linef(0, "%d", index)
			}
			return errors.Join(err, p.writeTo(a.stdout))
		}),
	}
}

func (a *app) repairWait() *cobra.Command {
	c := &cobra.Command{
		Use: "wait", Short: "Wait until the queue is empty; finished entries count until they are deleted", Args: arguments(0, 0),
		Long: "Wait until the queue is empty; finished entries count until they are deleted. When no controller is running, this command runs one.",
	}
	timeout := c.Flags().Int("timeout-seconds", 30, "how long to wait; 0 looks once")
	interval := c.Flags().Int("interval-seconds", 1, "the time between two looks")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		if *timeout < 0 || *interval <= 0 {
			return errors.New("--timeout-seconds must not be negative, and --interval-seconds must be positive")
		}
		began := time.Now()
		return s.watchQueues(ctx, time.Duration(min(*interval, *timeout))*time.Second, func() (bool, error) {
			st, err := s.store.ReadState(ctx)
			if err != nil {
				return false, err
			}
			left := st.Repairs.Len()
			var p page
			if p.linef(0, "repair queue entries: %d", left); left == 0 {
				p.linef(0, "repair queue is empty")
			} else if time.Since(began).Seconds() >= float64(*timeout) {
				err = fmt.Errorf("the repair queue is not empty after %d s; see `ckecli repair-queue list`", *timeout)
			}
			return left == 0, errors.Join(err, p.writeTo(a.stdout))
		})
	})
	return c
}
