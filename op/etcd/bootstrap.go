package etcd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// beginBootstrap stores the first members. From then on, whoever leads finishes that etcd and no other.
func (s subject) beginBootstrap(p *plan.Plan) {
	o := plan.Operation{
		ID: "etcd/bootstrap", Name: "etcd-bootstrap", Summary: "choose etcd's first members", Reason: "the cluster has no etcd yet",
		// Until the record is there, the roster would let a founder become a worker.
		Phase: slipway.PhaseEtcdBoot, Claims: []plan.Claim{plan.Quorum, plan.Roster},
	}
	bootstrap := state.Bootstrap{Volume: volume(s.View)}
	for _, n := range s.ControlPlanes {
		if !s.manages(n) {
			continue
		}
		bootstrap.Members = append(bootstrap.Members, n.Address)
		o.Claims = append(o.Claims, plan.NodeClaim(n.Address)) // Or it could leave the cluster as it is being recorded.
		o.WaitsFor = cmp.Or(o.WaitsFor, s.Unprepared(n))
		if n.Report() == nil && !n.Seen.Connecting {
			o.Phase = slipway.PhaseEtcdBootAborted
		}
	}
	if len(bootstrap.Members) == 0 {
		o.Problem = "no control plane is Managed; change a management_state"
	}
	for _, n := range s.Nodes {
		if n.Report() != nil && len(n.Report().EtcdData) > 0 {
			o.Problem = fmt.Sprintf("%s holds etcd data that the store knows nothing of; restore the store that goes with it, or erase it with `ckecli reset %s`", n.Name(), n.Name())
		}
	}
	o.Steps = []plan.Step{
		plan.StillWanted(s.View), checkNoData(bootstrap.Volume, bootstrap.Members...),
		plan.Record("record-members", state.PutBootstrap(bootstrap)),
	}
	p.Add(o)
}

// finishBootstrap turns authentication on and lets the API servers start. That waits until most
// founders have been told never to found an etcd again.
func (s subject) finishBootstrap(p *plan.Plan) {
	done := *s.State.Bootstrap
	done.Done = true
	o := plan.Operation{
		ID: "etcd/bootstrap", Name: "etcd-bootstrap", Summary: "turn on etcd's authentication", Reason: "etcd is being created",
		Phase: slipway.PhaseEtcdBoot, Claims: []plan.Claim{plan.Quorum},
		Steps: []plan.Step{
			{Name: "enable-auth", Run: func(ctx context.Context, w plan.World) error { return w.Etcd.EnableAuth(ctx) }},
			plan.Record("record-done", state.PutBootstrap(done)),
		},
	}
	settled := 0
	var lost []string
	for _, address := range done.Members {
		n := s.Node(address)
		if n == nil {
			lost = append(lost, address)
			continue
		}
		have, _ := n.Service(service.Etcd)
		m, _ := s.find(address)
		switch {
		case s.hasData(n) && have.Hashes.Live == s.spec(n, s.Wanted).Hashes().Live && len(have.Drift) == 0:
			settled++
		case n.Report() != nil && !s.hasData(n) && m.Started && have.State == service.Crashing, n.Leaving && n.Report() == nil && !n.Seen.Connecting:
			lost = append(lost, n.Name())
		}
	}
	switch needed := quorum(len(done.Members)); {
	case !s.Healthy && len(done.Members)-len(lost) < needed:
		o.Problem = fmt.Sprintf("etcd cannot be finished without %s; it holds no data yet, so run `ckecli reset --force` and apply again", strings.Join(lost, ", "))
	case !s.Healthy || settled < needed:
		o.WaitsFor = "etcd's first members"
	}
	p.Add(o)
}

// reportNoQuorum says whether waiting can help. Slipway starts the members that it can, and forces nothing.
func (s subject) reportNoQuorum(p *plan.Plan) {
	o := plan.Operation{
		ID: "etcd/quorum", Name: "etcd-wait-cluster", Summary: "wait for etcd", Reason: cmp.Or(s.Message, "it has no quorum"),
		Phase: slipway.PhaseEtcdWait, WaitsFor: "most of its members to run",
	}
	voters, possible := 0, 0
	var gone []string
	for _, n := range s.Hosts {
		if m, listed := s.find(n.Address); len(s.Members) > 0 && (!listed || m.Learner) {
			continue
		}
		voters++
		switch {
		case s.hasData(n) && crashing(n):
			// Its data may be that of a member that was removed.
			gone = append(gone, n.Name()+" keeps exiting")
		case s.hasData(n) || n.Seen.Connecting || n.Resting:
			possible++
		case n.Report() == nil:
			gone = append(gone, n.Name()+" does not answer")
		default:
			gone = append(gone, n.Name()+" has no data")
		}
	}
	if possible < quorum(voters) {
		o.Problem = fmt.Sprintf("etcd has lost its quorum: %s; bring enough members back, or choose a source with `ckecli etcd status` and run `ckecli etcd recover` or `restore`", strings.Join(gone, ", "))
	}
	p.Add(o)
}
