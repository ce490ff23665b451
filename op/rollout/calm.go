package rollout

import (
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// calm is the finding that a Steady service is as wanted on a node, and needs nothing. While all that it
// rests on stays the same, a decision passes the node by. That is nearly always so for nearly all of a fleet.
type calm struct {
	report *agentapi.Report
	under  *conditions
	// until is when a certificate is due, or zero.
	since, until time.Time
	moved        bool
	status       slipway.ServiceStatus
}

// conditions are what a calm rests on, beyond its node.
type conditions struct {
	stamp, basis string
	pins         int
	liveUnknown  bool
}

// presentConditions is nil if no calm holds now. An upgrade needs to know of every service.
func (r *rollout) presentConditions() *conditions {
	if r.Memo == nil || !r.Steady || r.Upgrading() || !r.Recorded() || r.Seen.AuthorityOutage != "" {
		return nil
	}
	return &conditions{
		stamp: r.Stamp(service.Generation{Number: r.Wanted.Generation}), basis: r.Basis,
		pins: r.Memo.PinsEdition(), liveUnknown: r.LiveUnknown,
	}
}

// passBy reports whether a node is still calm, and if so does all that a look at it would do.
func (r *rollout) passBy(n *plan.Node) bool {
	if r.conditions == nil || n.Report() == nil {
		return false
	}
	c := plan.Note[calm](n, string(r.Name))
	if c.report != n.Report() || *c.under != *r.conditions || r.Now.Before(c.since) || !c.until.IsZero() && !r.Now.Before(c.until) {
		c.report = nil // It would keep an old report in memory.
		return false
	}
	if _, attempted := r.State.Attempts[state.Slot{Service: r.Name, Address: n.Address}]; attempted || r.management(n) != slipway.Managed || r.Placement(n) != Present {
		return false
	}
	if r.someCalm = true; c.moved {
		r.calmMoved++
	}
	r.plan.Until = plan.Earlier(r.plan.Until, c.until)
	r.addStatus(n, &c.status)
	return true
}

// noteCalm is for a Present service that needs no mending.
func (r *rollout) noteCalm(s *slot) {
	if r.conditions == nil || !s.settled() || s.attempted || s.want.Generation.Kept != 0 {
		return
	}
	services := r.plan.Services[s.Address]
	c := calm{report: s.Report(), under: r.conditions, since: r.Now, moved: r.moved(s), status: services[len(services)-1]}
	for _, certificate := range c.status.Certificates {
		if !certificate.RenewAt.After(r.Now) {
			return
		}
		c.until = plan.Earlier(c.until, certificate.RenewAt)
	}
	*plan.Note[calm](s.Node, string(r.Name)) = c
}
