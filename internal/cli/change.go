package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/op"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	forceUsage = "allow dropping most of etcd's members or over a fifth of the nodes, or a new cgroup driver"
	yesUsage   = "do not ask before destroying anything"
)

// change is a cluster file on its way into the store.
type change struct {
	// from is the state that it was checked against, and the only one that it may replace.
	from *state.State
	next *slipway.Cluster
}

// generationOf is 0 while no cluster is stored.
func generationOf(st *state.State) int64 {
	if st.Cluster == nil {
		return 0
	}
	return st.Generation
}

func (c change) differs() bool { return !plan.SameJSON(c.from.Cluster, c.next) }

// onlyAddsWorkers reports whether the file is the stored one plus workers that the cluster has never had, which harms nothing.
func (c change) onlyAddsWorkers() bool {
	stored := make(map[string]bool, len(c.from.Cluster.Nodes))
	for _, n := range c.from.Cluster.Nodes {
		stored[n.Address] = true
	}
	rest := *c.next
	rest.Nodes = slices.DeleteFunc(slices.Clone(c.next.Nodes), func(n slipway.Node) bool {
		_, enrolled := c.from.Roster[n.Address]
		return !n.ControlPlane && !enrolled && !stored[n.Address]
	})
	return plan.SameJSON(c.from.Cluster, &rest)
}

// result is the state as it will be once the change is stored.
func (c change) result() *state.State {
	if !c.differs() {
		return c.from
	}
	st := c.from.Clone()
	st.Cluster, st.Generation = c.next, st.Generation+1
	return st
}

// checkChange is the only way to a change, so every path into the store has the same guards.
func (s *session) checkChange(ctx context.Context, from *state.State, next *slipway.Cluster, force bool) (change, error) {
	constraints, err := s.store.GetConstraints(ctx)
	if err == nil {
		err = constraints.Check(next)
	} else if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	if err == nil {
		err = op.CheckChange(from, next, force)
	}
	if err != nil {
		return change{}, err
	}
	return change{from: from, next: next}, nil
}

// review shows the harm that a change would do, and asks if any of it is for good.
func (s *session) review(ctx context.Context, c change, yes bool) error {
	if c.from.Cluster == nil || !c.differs() && !s.wouldStartDepartures(ctx, c.from) {
		return nil
	}
	// Without a controller, this command would also set going whatever harm the stored file still holds.
	if _, err := s.store.Leader(ctx); err == nil && c.onlyAddsWorkers() {
		return nil
	}
	status, err := s.foresee(ctx, c.result())
	if err != nil {
		return fmt.Errorf("find out what would change: %w", err)
	}
	destructive, err := s.reviewUpgrade(status.UpgradeFindings)
	if err != nil {
		return err
	}
	for _, d := range status.Plan {
		if d.Outage != "" {
			s.line(markWarning, "outage: %s: %s", d.Summary, d.Outage)
		}
		if d.Destructive != "" {
			s.line(markWarning, "DESTRUCTIVE: %s: %s", d.Summary, d.Destructive)
			destructive = true
		}
	}
	if !destructive {
		return nil
	}
	return s.confirm(ctx, yes, "Go ahead?")
}

// wouldStartDepartures reports whether the stored file drops or demotes a node, and no controller is at it yet.
// `cluster set` asks nothing, so the command that sets the work going must. The store alone tells, which keeps a repeated apply quick.
func (s *session) wouldStartDepartures(ctx context.Context, st *state.State) bool {
	staysControlPlane := make(map[string]bool, len(st.Cluster.Nodes))
	for _, n := range st.Cluster.Nodes {
		staysControlPlane[n.Address] = n.ControlPlane
	}
	for address, member := range st.Roster {
		controlPlane, stays := staysControlPlane[address]
		if member.DetachedAt.IsZero() && (!stays || member.ControlPlane && !controlPlane) {
			_, err := s.store.Leader(ctx)
			return err != nil
		}
	}
	return false
}

func (s *session) commit(ctx context.Context, c change) (generation int64, changed bool, err error) {
	checked := generationOf(c.from)
	generation, changed, err = s.store.PutCluster(ctx, c.next, store.PutOptions{Author: author(), IfGeneration: &checked, Check: op.Recheck(c.next)})
	if changed {
		s.warnOfGenerator(ctx)
	}
	if errors.Is(err, store.ErrGenerationMismatch) {
		err = fmt.Errorf("%w; nothing was stored: see `ckecli cluster history`, then try again", err)
	}
	return generation, changed, err
}
