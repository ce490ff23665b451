// Package restore replaces the cluster's etcd with a new one, whose first member's data a command has left on a node.
//
// Until one write to the store, a restore only stops services, and can be given up. After it, each control plane's data is put
// away and kept, the first member starts, and the others join it as any newcomer would. A control plane that is away
// gets nothing else done to it until it has had its turn. A restore goes ahead of all other work.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// controlPlane lists what uses etcd before etcd itself, which is the order to stop them in.
var controlPlane = []service.Name{service.Scheduler, service.ControllerManager, service.APIServer, service.Etcd}

// subject is one decision about one restore.
type subject struct {
	*plan.View
	state.Restore
	plan *plan.Plan
}

// Decide adds what a restore needs, and takes out of the plan what must not happen meanwhile. It must follow all other subjects.
func Decide(v *plan.View, p *plan.Plan) {
	switch {
	case !v.Built():
	case v.State.Restore != nil:
		subject{v, *v.State.Restore, p}.stopOldEtcd()
	case v.State.Restored != nil:
		subject{v, *v.State.Restored, p}.startNewEtcd()
	}
}

// allow leaves in the plan what only prepares nodes, and what it is told to.
func (s subject) allow(allowed func(plan.Operation) bool) {
	preparations := []string{"generation-record", "roster-update", "node-connect", "node-claim", "program-fetch", "program-send", "store-copy"}
	s.plan.Operations = slices.DeleteFunc(s.plan.Operations, func(o plan.Operation) bool {
		return !slices.Contains(preparations, o.Name) && !allowed(o)
	})
}

func (s subject) report(format string, args ...any) {
	// What else was under way stands still, so this comes first.
	s.plan.Migrations = slices.Insert(s.plan.Migrations, 0, plan.Migration{
		Reason: "EtcdRestore", Progress: fmt.Sprintf("restoring etcd from %s: ", s.Source) + fmt.Sprintf(format, args...),
	})
}

func (s subject) operation(id, summary string) plan.Operation {
	return plan.Operation{
		ID: "restore/" + id, Name: "etcd-restore", Summary: summary, Reason: "etcd is restored from " + s.Source, Phase: slipway.PhaseEtcdStart,
	}
}

// onNode begins an operation that has some of a node's services to itself.
func (s subject) onNode(n *plan.Node, id, summary string, services []service.Name) plan.Operation {
	o := s.operation(id+"/"+n.Address, summary)
	o.Address = n.Address
	for _, name := range services {
		o.Claims = append(o.Claims, plan.ServiceClaim(name, n.Address))
	}
	return o
}

// available reports whether the node can do its part now.
func (s subject) available(n *plan.Node) bool { return n.Claimed() && s.Manages(n, "") }

func (s subject) stopOldEtcd() {
	s.allow(func(plan.Operation) bool { return false })
	if s.NeedsLostQuorum && s.hasQuorum() {
		// Were it only held, it would go off at the next loss of the quorum, with data that is older still.
		o := s.operation("give-up", "give up the recovery")
		o.Reason, o.Steps = "etcd has its quorum back, and may hold later writes than "+s.Source, []plan.Step{swap("drop-restore", s.State.DropRestore())}
		s.plan.Add(o)
		return
	}
	commit := s.operation("commit", "replace etcd")
	commit.Destructive = "Kubernetes' objects become those of " + s.Source
	seed := s.Node(s.Seed)
	switch {
	case seed != nil && seed.Seen.Connecting:
		commit.WaitsFor, commit.Settling = "a connection to "+seed.Name(), true
	case seed == nil || !seed.ControlPlane || !s.available(seed) || seed.RestoreMarks().Staged != s.Revision:
		commit.Problem = fmt.Sprintf("the new data was left on %s, and cannot be had there now; run the command again, or give up with `ckecli etcd restore --abort`", s.NameOf(s.Seed))
	}
	if commit.WaitsFor != "" || commit.Problem != "" {
		s.report("waiting for the new data on %s", s.NameOf(s.Seed))
		s.plan.Add(commit)
		return
	}

	next := s.Restore
	for _, n := range s.Hosts {
		next.OldHosts = append(next.OldHosts, n.Address)
		// Whatever is still at work on these services could start one again.
		commit.Claims = append(commit.Claims, s.onNode(n, "", "", controlPlane).Claims...)
		if n.Seen.Connecting {
			commit.WaitsFor, commit.Settling = "a connection to "+n.Name(), true
		} else if stops := stopSteps(n); len(stops) > 0 && s.available(n) {
			o := s.onNode(n, "stop", "stop the control plane on "+n.Name(), controlPlane)
			o.Outage, o.Steps = "the API is down until the new etcd serves; running pods go on", append([]plan.Step{s.stillAsked()}, stops...)
			s.plan.Add(o)
			commit.WaitsFor = cmp.Or(commit.WaitsFor, "the control plane on "+n.Name()+" to stop")
		}
	}
	for _, n := range s.Nodes {
		next.OldCaches = append(next.OldCaches, n.Address)
		if s.HoldsOldEtcd(n) && !slices.Contains(next.OldHosts, n.Address) {
			next.OldHosts = append(next.OldHosts, n.Address)
		}
	}
	commit.Steps = []plan.Step{s.checkStaged(), s.reviveKeys(), swap("record-restore", s.State.DropRestore(), s.State.SetRestored(next))}
	s.plan.Add(commit)
	s.report("stopping the control planes")
}

// hasQuorum also goes by the nodes' reports, which a new leader has before its first look at etcd.
func (s subject) hasQuorum() bool {
	return s.Seen.Etcd.Healthy || slices.ContainsFunc(s.Hosts, func(n *plan.Node) bool { return n.Healthy(service.Etcd) && !s.HoldsOldEtcd(n) })
}

// stopSteps stops whichever of the control plane's services are not stopped.
func stopSteps(n *plan.Node) (steps []plan.Step) {
	address := n.Address
	for _, name := range controlPlane {
		if have, installed := n.Service(name); installed && have.State != service.Stopped {
			steps = append(steps, plan.Step{Name: "stop-" + string(name), Run: func(ctx context.Context, w plan.World) error {
				return w.Nodes.Node(address).Stop(ctx, name)
			}})
		}
	}
	return steps
}

func (s subject) stillAsked() plan.Step { return swap("check-wanted", s.State.KeepRestore()) }

func (s subject) checkStaged() plan.Step {
	address, revision := s.Seed, s.Revision
	return plan.Step{Name: "check-new-data", Run: func(ctx context.Context, w plan.World) error {
		report, err := w.Nodes.Node(address).Probe(ctx)
		if err == nil && report.Restore.Staged != revision {
			return plan.Stalef("the new data is no longer on %s", address)
		}
		return err
	}}
}

func (s subject) reviveKeys() plan.Step {
	names := s.EncryptionKeys
	return plan.Step{Name: "revive-encryption-keys", Run: func(ctx context.Context, w plan.World) error {
		if len(names) == 0 {
			return nil
		}
		return w.Encryption.ReviveEncryptionKeys(ctx, names)
	}}
}

func swap(name string, swaps ...state.Swap) plan.Step {
	return plan.Step{Name: name, Run: func(ctx context.Context, w plan.World) error {
		err := w.Store.Swap(ctx, swaps...)
		if errors.Is(err, state.ErrConflict) {
			return plan.Stalef("the restore has moved on, or was given up")
		}
		return err
	}}
}

func (s subject) act(n *plan.Node, action agentapi.RestoreAction) plan.Step {
	address, request := n.Address, agentapi.Restore{Action: action, Revision: s.Revision, Volume: s.State.Bootstrap.Volume}
	return plan.Step{Name: string(action), Run: func(ctx context.Context, w plan.World) error { return w.Nodes.Node(address).Restore(ctx, request) }}
}
