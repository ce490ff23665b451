package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
)

var reboots = queue[slipway.RebootEntry]{
	name:     "reboot",
	stored:   func(st *state.State) state.Queue[slipway.RebootEntry] { return st.Reboots },
	reported: func(status *slipway.ClusterStatus) []slipway.RebootEntry { return status.RebootQueue.Entries },
	underWay: slipway.RebootEntry.UnderWay,
	parts:    func(e *slipway.RebootEntry) (int64, *slipway.QueueProgress) { return e.Index, &e.QueueProgress },
}

func (a *app) rebootQueue() *cobra.Command {
	cancel := func(e *slipway.RebootEntry) bool {
		was := e.Status
		e.Status = slipway.RebootCancelled
		return was != e.Status
	}
	c := group("reboot-queue", "Reboot nodes in turn, each after a drain", append(
		a.switchCommands("the reboot queue", state.RebootFolder+state.DisabledName, func(st *state.State) bool { return st.Reboots.Disabled }),
		a.rebootAdd(), a.rebootList(), a.rebootWait(), reboots.resetBackOff(a),
		reboots.editCommand(a, "cancel INDEX", "Cancel one entry", 1, cancel),
		reboots.editCommand(a, "cancel-all", "Cancel every entry", 0, cancel),
	)...)
	c.Aliases = []string{"rq"}
	return c
}

func (a *app) rebootList() *cobra.Command {
	c := &cobra.Command{Use: "list", Short: "Print the entries, and why each waits", Args: arguments(0, 0)}
	format := outputFlag(c, "json by default, or simple for a table", "json", "simple")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		entries, err := reboots.list(ctx, s)
		if err != nil {
			return err
		}
		if format.value != "simple" {
			return writeJSON(a.stdout, entries, "    ")
		}
		rows := [][]string{{"Index", "Node", "Status", "LastTransitionTime", "DrainBackOffCount", "DrainBackOffExpire"}}
		if slices.ContainsFunc(entries, func(e slipway.RebootEntry) bool { return e.Reason != "" }) {
			rows[0] = append(rows[0], "Reason")
		}
		for _, e := range entries {
			rows = append(rows, []string{
				strconv.FormatInt(e.Index, 10), e.Node, string(e.Status), e.LastTransitionTime.Format(time.RFC3339),
				strconv.Itoa(e.DrainBackOffCount), e.DrainBackOffExpire.Format(time.RFC3339), e.Reason,
			}[:len(rows[0])])
		}
		var p page
		p.table(rows)
		return p.writeTo(a.stdout)
	})
	return c
}

func (a *app) rebootWait() *cobra.Command {
	c := &cobra.Command{
		Use: "wait", Short: "Follow the queue until it is empty", Args: arguments(0, 0),
		Long: "Follow the queue until it is empty. When no controller is running, this command runs one.",
	}
	timeout := c.Flags().Duration("timeout", 0, "how long to wait; 0 means without a limit")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		if *timeout < 0 {
			return fmt.Errorf("--timeout must not be negative, but is %s", *timeout)
		}
		st, err := s.readCluster(ctx)
		if err != nil {
			return err
		}
		news, began := rebootNews{console: s.console, cluster: st.Cluster}, time.Now()
		return s.watchQueues(ctx, 2*followTick, func() (bool, error) {
			entries, err := reboots.list(ctx, s)
			if err != nil {
				return false, err
			}
			if news.tell(entries); len(entries) == 0 {
				_, err = fmt.Fprintln(a.stdout, "reboot queue is empty")
				return true, err
			}
			if *timeout > 0 && time.Since(began) >= *timeout {
				err = errors.New("the reboot queue is not empty after " + timeout.String() + "; see `ckecli reboot-queue list -o simple`")
			}
			return false, err
		})
	})
	return c
}

// rebootNews prints what has changed in the queue.
type rebootNews struct {
	console *console
	cluster *slipway.Cluster
	told    map[int64]slipway.RebootEntry
}

func (n *rebootNews) tell(entries []slipway.RebootEntry) {
	now := make(map[int64]slipway.RebootEntry, len(entries))
	for _, e := range entries {
		now[e.Index] = e
	}
	for _, index := range slices.Sorted(maps.Keys(n.told)) {
		if _, stays := now[index]; !stays {
			n.console.line(markDone, "%s has left the queue", n.name(n.told[index]))
		}
	}
	// While any entry is under way, most others only wait for their turn.
	busy := slices.ContainsFunc(entries, slipway.RebootEntry.UnderWay)
	for i, e := range entries {
		was := n.told[e.Index]
		switch {
		case e.Reason == "":
			e.Reason = was.Reason
			now[e.Index] = e
		case e.Reason == was.Reason:
		case e.UnderWay():
			n.console.line(markDoing, "%s is %s; %s", n.name(e), e.Status, e.Reason)
		case e.DrainBackOffExpire.After(time.Now()) || i == 0 && !busy:
			n.console.line(markWaiting, "%s is %s; %s", n.name(e), e.Status, e.Reason)
		}
	}
	n.told = now
}

func (n *rebootNews) name(e slipway.RebootEntry) string {
	if node, found := n.cluster.FindNode(e.Node); found {
		return node.Name()
	}
	return e.Node
}
