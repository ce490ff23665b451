package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/skew"
)

// operation begins one that changes the slot's service. Records name it <service>-<kind>, as CKE's do.
func (r *rollout) operation(s *slot, verb, kind, reason string) plan.Operation {
	return plan.Operation{
		ID: string(r.Name) + "/" + s.Address, Name: string(r.Name) + "-" + kind,
		Summary: verb + " " + string(r.Name) + " on " + s.Name(), Reason: reason,
		Address: s.Address, Service: r.Name, Phase: r.Phase,
		Claims: []plan.Claim{plan.ServiceClaim(r.Name, s.Address)},
	}
}

// running reports whether the service was seen with a process. Only then may it be restarted: one that
// systemd has started since would be stopped without its guard.
func (s *slot) running() bool { return s.have.State == service.Running }

// guard is what it takes to stop the slot's process, if it has one.
func (r *rollout) guard(s *slot) Guard {
	if !s.running() {
		return Guard{}
	}
	return ask(r.Guard, s.Node)
}

// Protect makes an operation subject to the guard, and returns the steps that must come just before the stop.
func (g Guard) Protect(o *plan.Operation) []plan.Step {
	o.WaitsFor, o.Outage = cmp.Or(o.WaitsFor, g.WaitsFor), cmp.Or(g.Outage, o.Outage)
	o.Claims = append(o.Claims, g.Claims...)
	return g.Steps
}

// unavailable names what is missing before t can be put on the node, and plans the transfers.
func (r *rollout) unavailable(s *slot, t target) string {
	missing := cmp.Or(r.Unprepared(s.Node), r.supply(s, t), r.unsigned(s, t))
	if missing == "" && t.Generation.Number == r.Wanted.Generation && !r.Recorded() {
		return fmt.Sprintf("generation %d to be recorded", r.Wanted.Generation)
	}
	return missing
}

// install brings up a service that has never worked on its node, so there is nothing to go back to.
func (r *rollout) install(s *slot, t target) {
	if s.installed && s.have.Hashes.Restart == t.hashes.Restart {
		if !r.mend(s, t) {
			o := r.operation(s, "confirm", "confirm", "it has become healthy")
			o.ID += "/confirm"
			o.Steps = []plan.Step{confirm(s.Address, t)}
			r.plan.Add(o)
		}
		return
	}
	o := r.operation(s, "install", "bootstrap", "it is not installed")
	if s.installed {
		o.Reason = "its settings changed before it first worked"
	}
	o.WaitsFor = cmp.Or(r.unavailable(s, t), ask(r.Needs, s.Node), skew.Start(r.View, r.Name, s.Node, r.Settings(s.Node, t.Generation).Versions))
	if guarded := r.guard(s).Protect(&o); o.WaitsFor == "" {
		o.Steps = append(slices.Clip(guarded), r.ensure(s, t, s.running()), r.awaitAlive(s))
	}
	r.plan.Add(o)
}

// update moves a node to the wanted generation, and reports whether that can begin now.
func (r *rollout) update(s *slot, t turn) bool {
	from := r.render(s.Node, s.have.Proven)
	groups := r.groupChange(s.Node, s.have.Proven, s.want.Generation)
	o := r.operation(s, "update", "restart", changeReason(s, from)+groups)
	if r.onPreviousKeys(s) {
		o.Reason = "the keys for Secrets have changed"
	}
	o.ID += "/update"
	o.Diff = r.diffOnce(groups, from.Spec, s.want.Spec)
	if r.halts(s.attempt) {
		o.Problem = fmt.Sprintf("generation %d failed: %s; the rollout is halted until the file changes or `ckecli retry` is run", s.attempt.Target, s.attempt.Error)
		o.Log = s.attempt.Log
		r.plan.Add(o)
		return false
	}
	o.WaitsFor = cmp.Or(r.unavailable(s, s.want), t.waitsFor)
	place := plan.Claim{Name: "rollout/" + string(r.Name), Limit: t.window}
	o.Claims = append(o.Claims, place)

	attempt := state.Attempt{
		Slot:   state.Slot{Service: r.Name, Address: s.Address},
		Target: r.Wanted.Generation, Fallback: s.have.Proven.Number, ClusterGeneration: r.State.Generation,
	}
	attempt = r.drainFirst(s, attempt, &o, place)
	resumed := s.resumed()
	var guarded []plan.Step
	if !resumed {
		guarded = r.guard(s).Protect(&o)
	}
	guarded = append(guarded, ask(r.Commit, s.Node).Protect(&o)...)
	if o.WaitsFor != "" {
		r.plan.Add(o) // Most of a fleet waits, and has no use for steps.
		return false
	}
	trial := []plan.Step{r.ensure(s, s.want, !resumed && s.running())}
	if !s.running() {
		trial = append(trial, checkStarted(s.Address, r.Name))
	}
	var closing []plan.Step
	if r.ReadyTogether && !resumed {
		// Being alive proves nothing, so the attempt stays open until the others have had their chance.
		trial = append(trial, r.awaitAlive(s))
	} else {
		trial = slices.Concat(trial, []plan.Step{r.awaitHealthy(s)}, ask(r.Verify, s.Node))
		closing = []plan.Step{confirm(s.Address, s.want), plan.Record("close-attempt", state.DeleteAttempt(attempt.Slot))}
	}
	o.Steps = slices.Concat(
		[]plan.Step{plan.StillWanted(r.View), beginAttempt("record-attempt", s, attempt)},
		guarded, blame(attempt, trial), closing,
	)
	r.plan.Add(o)
	return o.Ready()
}

func changeReason(s *slot, from target) string {
	was, now := from.Programs[0].Version, s.want.Programs[0].Version
	switch {
	case was != now:
		return fmt.Sprintf("version %s, wanted %s", was, now)
	case from.hashes.Restart == s.want.hashes.Restart:
		return "it is not set up as this Slipway would set it up now"
	}
	return fmt.Sprintf("generation %d, wanted %d", s.have.Proven.Number, s.want.Generation.Number)
}

// stranded reports whether a service may be broken on a generation that is no longer wanted, and may not move on yet.
// The rules on skew can hold it for as long as another service's rollout is halted.
func (r *rollout) stranded(s *slot) bool {
	// Health says too little of a service with more to verify: a kubelet has it without reaching the API server.
	doubtful := !s.have.Healthy || r.Verify != nil
	return s.behind() && doubtful && s.have.Hashes.Restart != s.want.hashes.Restart && skew.Update(r.View, r.Name, s.Node) != ""
}

// mend keeps an installed service as t says, and reports whether anything is wrong with it.
func (r *rollout) mend(s *slot, t target) bool {
	expired := r.runsExpired(s, t)
	rollBack := s.untried() && !expired && (r.halt != nil || s.placement == Lingering || r.stranded(s))
	rollBack = rollBack && !skew.NoWayBack(r.View, r.Name, s.have)
	if s.untried() && !rollBack {
		t = r.renderFor(s, s.have.Generation)
	} else {
		t = t.orProven(s.have)
	}
	// A node that waits for its turn may differ from t through no fault of its own. Restarting it
	// for that would carry a change past the rollout.
	current := s.have.Hashes.Restart == t.hashes.Restart && (s.have.Confirmed || s.have.Proven.Number == 0)
	repair := r.damage(s, t)

	var o plan.Operation
	restart := true
	switch {
	case rollBack && s.have.Generation == t.Generation:
		o = r.operation(s, "roll back", "rollback", "this Slipway's way of setting it up did not prove itself")
	case rollBack:
		o = r.operation(s, "roll back", "rollback", fmt.Sprintf("generation %d did not prove itself, and %d worked", s.have.Generation.Number, t.Generation.Number))
	case s.have.State == service.Stopped:
		o = r.operation(s, "start", "restart", "its unit is stopped")
	case s.have.Sick && !expired:
		o = r.operation(s, "restart", "restart", "it runs but is sick: "+s.have.Message)
	case repair != "":
		// The files are put right at once. Whether a restart must follow, the agent will tell.
		o, restart = r.operation(s, "repair", "repair", repair), false
	case s.have.RestartPending && current:
		o = r.operation(s, "restart", "restart", "it was started before its files last changed")
		o.Claims = append(o.Claims, r.restartBudget(s))
	case !s.have.Healthy:
		r.watch(s)
		return true
	default:
		return false
	}

	o.WaitsFor = r.unavailable(s, t)
	if restart {
		o.Steps = slices.Concat(r.guard(s).Protect(&o), []plan.Step{r.ensure(s, t, s.running()), r.awaitAlive(s)})
		if s.have.Healthy && slices.Contains(o.Claims, plan.Quorum) {
			o.Steps = append(o.Steps, r.awaitHealthy(s)) // The proxies must have turned back to it before the next one stops.
		}
	} else {
		o.ID += "/repair"
		o.Steps = []plan.Step{r.ensure(s, t, false)}
	}
	r.plan.Add(o)
	return true
}

// damage says what is wrong with the service's files, or is empty.
func (r *rollout) damage(s *slot, t target) string {
	if len(s.have.Drift) > 0 {
		return s.have.Drift[0] + andMore(len(s.have.Drift)-1)
	}
	if due := r.neededCertificates(s, t); len(due) > 0 {
		return due[0].reason + andMore(len(due)-1)
	}
	if s.have.Hashes.Live != t.hashes.Live && !r.LiveUnknown {
		return "what it knows of the cluster is out of date"
	}
	return ""
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", n)
}

// restartBudget is shared with the rollout, so that both together keep to its limits.
func (r *rollout) restartBudget(s *slot) plan.Claim {
	budget := plan.Claim{Name: "rollout/" + string(r.Name)}
	if !s.ControlPlane {
		budget.Limit = r.MaxConcurrentUpdates
	}
	return budget
}

// watch reports a service that is set up right and still not healthy. systemd restarts one that
// crashes, so all that is left to do is to find out why.
func (r *rollout) watch(s *slot) {
	o := r.operation(s, "wait for", "wait", cmp.Or(s.have.Message, "it is not healthy"))
	o.WaitsFor = ask(r.Needs, s.Node)
	switch {
	case s.have.State == service.Crashing:
		o.Steps = []plan.Step{r.awaitAlive(s)}
	case service.IsFault(s.have.Message) && o.WaitsFor == "":
		o.Reason, o.Problem = "it is not healthy", r.Name.Unit()+" "+s.have.Message
	default:
		o.WaitsFor, o.Settling = cmp.Or(o.WaitsFor, "its health check"), o.WaitsFor == ""
	}
	r.plan.Add(o)
}

func (r *rollout) remove(s *slot) {
	o := r.operation(s, "remove", "", "it does not belong on this node")
	o.ID, o.Name, o.Phase = o.ID+"/remove", "stop-"+string(r.Name), slipway.PhaseStopCP
	if r.management(s.Node) == slipway.Removed {
		o.Reason, o.Destructive = "its management_state is Removed", fmt.Sprintf("%s stops running on %s", r.Name, s.Name())
	}
	o.Destructive = cmp.Or(r.Loses, o.Destructive)
	o.WaitsFor = ask(r.Keeps, s.Node)
	address, name := s.Address, r.Name
	o.Steps = []plan.Step{plan.StillWanted(r.View)}
	if r.management(nil) != slipway.Removed {
		// When the user removes a service from all nodes, there is nothing left to protect.
		o.Steps = append(o.Steps, ask(r.Guard, s.Node).Protect(&o)...)
	}
	o.Steps = append(o.Steps, plan.Step{Name: "remove-service", Run: func(ctx context.Context, w plan.World) error {
		return w.Nodes.Node(address).Remove(ctx, name)
	}})
	r.plan.Add(o)
}

// closeAttempt forgets a move that has ended, or that nobody wants any longer.
func (r *rollout) closeAttempt(s *slot) {
	o := r.operation(s, "close the update of", "confirm", "nothing is left of it to do")
	o.ID += "/update"
	o.Steps = []plan.Step{plan.Record("close-attempt", state.DeleteAttempt(s.attempt.Slot))}
	r.plan.Add(o)
}
