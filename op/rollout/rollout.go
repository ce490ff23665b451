package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/skew"
)

// rollout is one decision about one component.
type rollout struct {
	*plan.View
	Component
	plan *plan.Plan
	// halt is the failure that stops the rollout, if there is one.
	halt *state.Attempt
	// showedDiff keeps a fleet's plan from holding the same diff thousands of times.
	showedDiff map[string]bool
	// caEnds remembers what caEnd has found.
	caEnds map[service.CA]time.Time
	// latest is what each generation last rendered as, on any node.
	latest map[service.Generation]target
	// managed is the component's own management state.
	managed slipway.ManagementState
	// conditions are those under which a node may be passed by. Of such nodes, calmMoved have moved.
	conditions *conditions
	someCalm   bool
	calmMoved  int
}

// slot is the component on one known node.
type slot struct {
	*plan.Node
	have      service.Status
	installed bool
	placement Placement
	// want is blank unless the service is Present.
	want      target
	attempt   state.Attempt
	attempted bool
}

// Decide adds the operations that one component needs on all nodes.
func Decide(v *plan.View, p *plan.Plan, c Component) {
	r := &rollout{View: v, Component: c, plan: p, showedDiff: map[string]bool{}, caEnds: map[service.CA]time.Time{}}
	r.latest, r.managed = map[service.Generation]target{}, c.params(v.Cluster.Options).ManagementState
	r.conditions = r.presentConditions()
	var slots, behind []*slot
	var lost []*plan.Node
	for _, n := range v.Nodes {
		if r.passBy(n) {
			continue
		}
		s := r.slot(n)
		if s == nil {
			continue
		}
		if r.halts(s.attempt) && r.halt == nil {
			r.halt = &s.attempt
		}
		if s.installed {
			r.describe(s)
		}
		switch {
		case r.management(n) == slipway.Unmanaged && !n.Resting:
		case n.Report() != nil && !n.Resting:
			slots = append(slots, s)
			if s.behind() {
				behind = append(behind, s)
			}
			if s.placement == Present && v.Upgrading() {
				p.Placed = append(p.Placed, plan.Placed{Node: n, Service: c.Name, Programs: s.want.Programs, Behind: s.behind()})
			}
		case s.attempted && r.undecided(s.attempt) && !n.Leaving:
			lost = append(lost, n)
		}
	}

	turns := r.takeTurns(slots, behind, lost)
	first := r.firstGeneration(slots)
	for _, s := range slots {
		switch {
		case s.placement == Absent && s.installed:
			r.remove(s)
		case s.placement == Present && s.have.Proven.Number == 0 && s.have.Healthy:
			// What works is confirmed as it is, so that a later generation has something to go back to.
			r.install(s, r.renderFor(s, s.have.Generation))
		case s.placement == Present && s.have.Proven.Number == 0:
			r.install(s, r.renderFor(s, first))
		case s.behind():
			if !r.update(s, turns[s]) {
				r.mend(s, r.renderFor(s, s.have.Proven))
			}
		case s.placement == Present:
			if !r.mend(s, s.want) {
				r.noteCalm(s)
			}
			r.noteDeferred(s)
		case s.installed:
			r.mend(s, r.render(s.Node, cmp.Or(s.have.Proven, s.have.Generation)))
		}
		r.noteLateRenewal(s)
		// A failure halts the rollout even after its node has lost the service.
		if s.attempted && !s.behind() && (!r.halts(s.attempt) || s.settled()) {
			r.closeAttempt(s)
		}
	}
}

// halts reports whether an attempt has failed with the file as it is now.
func (r *rollout) halts(a state.Attempt) bool {
	return a.Error != "" && a.ClusterGeneration == r.State.Generation
}

// undecided reports whether an attempt at what is still wanted has no verdict. A step of an upgrade
// makes a new generation of the same file, and so carries the same settings further.
func (r *rollout) undecided(a state.Attempt) bool {
	return a.Error == "" && (a.Target == r.Wanted.Generation || a.ClusterGeneration == r.State.Generation)
}

func (r *rollout) management(n *plan.Node) slipway.ManagementState {
	return r.Management(n, r.managed)
}

// blank is what is wanted where a service is not Present.
var blank = target{Spec: &service.Spec{}}

// slot is nil where the component is not, and has no business.
func (r *rollout) slot(n *plan.Node) *slot {
	attempt, attempted := r.State.Attempts[state.Slot{Service: r.Name, Address: n.Address}]
	have, installed := n.Service(r.Name)
	placement := Absent
	if n.Report() != nil && r.management(n) != slipway.Removed {
		placement = r.Placement(n)
	}
	if placement != Present && !installed && !attempted {
		return nil
	}
	s := &slot{Node: n, have: have, installed: installed, placement: placement, want: blank, attempt: attempt, attempted: attempted}
	if s.placement == Present {
		s.want = r.render(n, r.wantedOn(s))
	}
	return s
}

func (r *rollout) renderFor(s *slot, g service.Generation) target {
	if g == s.want.Generation {
		return s.want
	}
	return r.render(s.Node, g)
}

// behind reports whether the service has worked here, and has yet to be seen working as wanted.
func (s *slot) behind() bool {
	return s.placement == Present && s.have.Proven.Number != 0 && !s.settled()
}

func (s *slot) settled() bool {
	return s.have.Confirmed && s.have.Hashes.Restart == s.want.hashes.Restart
}

// resumed reports whether the node has moved already, so that only the proof is left.
func (s *slot) resumed() bool {
	return s.have.Hashes.Restart == s.want.hashes.Restart && !s.have.RestartPending && !s.have.Sick
}

// untried reports whether the node runs something other than what worked on it, and could go back.
func (s *slot) untried() bool {
	return s.have.Proven.Number != 0 && !s.have.Confirmed && (s.have.Generation != s.have.Proven || s.have.ProvenHash != "")
}

// firstGeneration is what a new node starts with. A generation that has not worked anywhere yet is
// tried on a node that can go back, so a newcomer takes what the others run and follows in its turn.
func (r *rollout) firstGeneration(slots []*slot) service.Generation {
	wanted := service.Generation{Number: r.Wanted.Generation}
	if r.Irrevocable {
		return wanted
	}
	if r.halt != nil {
		return service.Generation{Number: r.halt.Fallback}
	}
	if r.Defers && skew.Start(r.View, r.Name, nil, r.Wanted.Versions) == "" {
		return wanted
	}
	if r.someCalm {
		return wanted
	}
	var established service.Generation
	for _, s := range slots {
		if s.placement == Present && s.settled() {
			return wanted
		}
		if s.placement != Absent && s.have.Proven.Number > established.Number {
			established = s.have.Proven
		}
	}
	return cmp.Or(established, wanted)
}

// turn is a node's place in the rollout.
type turn struct {
	waitsFor string
	// window is how many nodes may move together with this one, itself included.
	window int
}

// takeTurns decides which of the nodes that are behind may move now. Lost nodes stopped answering
// in mid-move, perhaps because of it, or were told to reboot then. They keep their place.
func (r *rollout) takeTurns(slots, behind []*slot, lost []*plan.Node) map[*slot]turn {
	slices.SortStableFunc(behind, func(a, b *slot) int { return cmp.Compare(r.rank(a), r.rank(b)) })
	moved := r.calmMoved
	for _, s := range slots {
		if r.moved(s) {
			moved++
		}
	}
	window := min(max(moved, 1), r.MaxConcurrentUpdates)

	ahead, taken, alone := "", len(lost), false
	for _, n := range lost {
		ahead = fmt.Sprintf("%s, which stopped answering during its update (`ckecli retry` goes on without it)", n.Name())
		if n.Resting {
			ahead = n.Name() + " to return from its reboot, and finish its update"
		}
		alone = alone || n.ControlPlane
	}
	// Just after a start, whichever node answered first would otherwise jump the queue.
	if i := slices.IndexFunc(r.ControlPlanes, func(n *plan.Node) bool { return n.Seen.Connecting }); i >= 0 {
		ahead, alone = "a connection to "+r.ControlPlanes[i].Name(), true
	}
	turns := make(map[*slot]turn, len(behind))
	for _, s := range behind {
		t := turn{window: r.drainWindow(s, window)}
		if s.ControlPlane {
			t.window = 1
		}
		t.waitsFor = cmp.Or(skew.Update(r.View, r.Name, s.Node), r.drainObstacle(s), ask(r.Needs, s.Node), r.unsigned(s, s.want))
		switch {
		case r.halt != nil:
			t.waitsFor = fmt.Sprintf("the rollout, which halted at %s: change the file or run `ckecli retry`", r.NameOf(r.halt.Slot.Address))
		case t.waitsFor != "" && !s.untried() && !r.draining(s):
			// It cannot move now, and holds nobody up.
		case alone || taken >= t.window:
			t.waitsFor = ahead
		default:
			taken, alone, ahead = taken+1, s.ControlPlane, cmp.Or(ahead, fmt.Sprintf("%s on %s", r.Name, s.Name()))
		}
		turns[s] = t
	}
	return turns
}

// moved reports whether the rollout has been to a worker, and succeeded.
func (r *rollout) moved(s *slot) bool {
	return !s.ControlPlane && s.placement == Present && s.settled() && s.have.Proven.Number == r.Wanted.Generation
}

// rank orders the nodes that are behind. A broken control plane goes before a good one is risked.
// A broken worker goes last, since its failure would halt the rollout and say nothing about the change.
func (r *rollout) rank(s *slot) int {
	switch {
	case r.ReadyTogether && s.resumed():
		return 6
	case s.untried() && s.have.Hashes.Restart == s.want.hashes.Restart:
		return -1 // The verdict on the change is due here, before it reaches another.
	case s.untried():
		return 0
	case s.attempted:
		return 1
	case s.ControlPlane && !s.have.Healthy:
		return 2
	case s.ControlPlane:
		return 3
	case s.have.Healthy:
		return 4
	}
	return 5
}
