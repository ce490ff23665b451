package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
)

const (
	// failureGrace is how long a failed cluster must stand still, since one operation's end may free another.
	failureGrace = 2 * time.Second
	// settlingGrace replaces it while something else should come right by itself, and may free more work.
	settlingGrace = time.Minute
	// quietSpell is how long nothing may move before the reasons are shown.
	quietSpell = 10 * time.Second
	// noticeable is how long an operation must run before its start gets a line of its own.
	noticeable = 3 * time.Second
	maxWaits   = 5
)

var (
	errFailed = errors.New("the cluster has not converged; mend what failed, then run the same command again")
	errPaused = errors.New("the cluster is paused and has not converged; run `ckecli resume`, then the same command again")
)

// progress turns a series of statuses into lines and a verdict. It reads no clock.
type progress struct {
	console *console
	began   time.Time

	// status is nil until a leader has answered.
	status *slipway.ClusterStatus
	shown  map[string]*shownDifference
	// done counts the differences that were seen running before they left the plan.
	done int
	// movedAt is when a line was last due, and waits is the last explanation of a quiet spell.
	movedAt time.Time
	waits   string
	// stuckSince is zero unless something has failed and nothing else can move.
	stuckSince time.Time
	crowd      crowd
}

// shownDifference is what has been said of a difference.
type shownDifference struct {
	slipway.Difference
	// startedAt is zero unless the difference was seen running and has not been seen to fail since.
	startedAt time.Time
	announced bool
	complaint string
}

func newProgress(c *console, now time.Time) *progress {
	return &progress{console: c, began: now, movedAt: now, shown: map[string]*shownDifference{}, crowd: crowd{complaints: map[slipway.DifferenceState]int{}}}
}

// forgetStatus is for when the leader has gone: its last word must not decide anything.
func (p *progress) forgetStatus() { p.status, p.stuckSince = nil, time.Time{} }

func (p *progress) update(status *slipway.ClusterStatus, now time.Time) {
	// The queues go on by themselves, and their troubles are not this file's.
	status.Plan = slices.DeleteFunc(status.Plan, func(d slipway.Difference) bool { return d.Queue != "" })
	p.status = status
	p.crowd.follow(status)
	p.showEnded(now)
	names := namesOf(status)
	for _, d := range status.Plan {
		p.show(d, names, now)
	}
	in := byState(status.Plan)
	moving := len(in[slipway.DifferenceRunning]) + len(in[slipway.DifferenceReady]) + len(in[slipway.DifferenceRetrying])
	if moving > 0 || len(in[slipway.DifferenceFailed]) == 0 {
		p.stuckSince = time.Time{}
	} else if p.stuckSince.IsZero() {
		p.stuckSince = now
	}
}

func (p *progress) showEnded(now time.Time) {
	type slot struct{ node, service string }
	present, troubled := map[string]bool{}, map[slot]bool{}
	for _, d := range p.status.Plan {
		present[d.ID] = true
		if d.Error != "" {
			troubled[slot{d.Node, d.Service}] = true
		}
	}
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(p.shown)), func(id string) bool { return present[id] })
	slices.Sort(gone)
	for _, id := range gone {
		was := p.shown[id]
		delete(p.shown, id)
		switch {
		case was.Service != "" && troubled[slot{was.Node, was.Service}]:
			// A change that failed leaves the plan too, and its failure takes its place under another ID.
		case p.crowd.workers[was.Node] && was.startedAt.IsZero():
			p.crowd.unseen, p.movedAt = p.crowd.unseen+1, now
		case p.crowd.workers[was.Node]:
			p.done, p.movedAt = p.done+1, now
		case !was.startedAt.IsZero():
			p.showDone(was, now)
		}
	}
}

func (p *progress) showDone(was *shownDifference, now time.Time) {
	p.done, p.movedAt = p.done+1, now
	took := now.Sub(was.startedAt).Round(100 * time.Millisecond)
	switch {
	case was.announced:
		p.console.line(markDone, "%s (%s)", was.Summary, took)
	case !strings.HasSuffix(was.Operation, "-confirm") && was.Operation != "store-copy": // Bookkeeping after each install would double the lines.
		p.console.line(markDone, "%s: %s (%s)", was.Summary, was.Reason, took)
	}
}

// announceSlow gives a line to the operations that have run for a noticeable time.
func (p *progress) announceSlow(now time.Time) {
	var slow []string
	for id, was := range p.shown {
		if !was.announced && !p.crowd.workers[was.Node] && !was.startedAt.IsZero() && now.Sub(was.startedAt) >= noticeable {
			slow = append(slow, id)
		}
	}
	slices.Sort(slow)
	for _, id := range slow {
		was := p.shown[id]
		p.console.line(markDoing, "%s: %s", was.Summary, was.Reason)
		was.announced = true
	}
}

func (p *progress) show(d slipway.Difference, names nodeNames, now time.Time) {
	was := p.shown[d.ID]
	if was == nil {
		was = &shownDifference{Difference: d}
		p.shown[d.ID] = was
	}
	switch d.State {
	case slipway.DifferenceRunning:
		// One ID may stand for several operations in turn.
		if was.startedAt.IsZero() || was.Summary != d.Summary {
			// Another try at what has been complained of needs no introduction.
			was.announced = was.complaint != "" && was.Summary == d.Summary
			was.Difference, was.startedAt, p.movedAt = d, now, now
		}
	case slipway.DifferenceRetrying, slipway.DifferenceFailed:
		was.Difference, was.startedAt = d, time.Time{}
		complaint := string(d.State) + d.Error
		if complaint == was.complaint {
			return
		}
		was.complaint, p.movedAt = complaint, now
		switch {
		case !p.mayComplain(d):
		case d.State == slipway.DifferenceFailed:
			p.showFailure(d, names)
		default:
			p.console.line(markWarning, "%s: %s; trying again", d.Summary, d.Error)
		}
	}
}

func (p *progress) showFailure(d slipway.Difference, names nodeNames) {
	p.console.line(markFailed, "%s", d.Summary)
	var details page
	details.failure(2, d, names)
	p.console.print(details.String())
}

// verdict says whether following is over, and if so, whether it failed.
func (p *progress) verdict(now time.Time) (over bool, err error) {
	switch {
	case p.status == nil:
		return false, nil
	case p.status.Converged:
		return true, nil
	case p.status.Paused:
		return true, errPaused
	case !p.stuckSince.IsZero() && now.Sub(p.stuckSince) >= p.grace():
		return true, errFailed
	}
	return false, nil
}

func (p *progress) grace() time.Duration {
	if slices.ContainsFunc(p.status.Plan, func(d slipway.Difference) bool { return d.Settling }) {
		return settlingGrace
	}
	return failureGrace + time.Duration(len(p.crowd.workers))*gracePerNode
}

// tick keeps the live line current, and explains a quiet spell, once for each set of reasons.
func (p *progress) tick(now time.Time) {
	p.announceSlow(now)
	summary := "looking at the cluster"
	if p.status != nil {
		summary = p.describeEnded() + ", " + tally(p.status.Plan)
		p.showTally(summary, now)
	}
	p.console.setLive(fmt.Sprintf("[%s] %s", now.Sub(p.began).Round(time.Second), summary))
	if now.Sub(p.movedAt) < quietSpell {
		return
	}
	p.movedAt = now
	waits := p.describeWaits()
	if all := fmt.Sprint(waits); all != p.waits {
		p.waits = all
		p.showWaits(waits)
	}
}

func (p *progress) describeWaits() []string {
	if p.status == nil {
		return []string{"the controller has not reported yet"}
	}
	var waits []string
	in := byState(p.status.Plan)
	for _, d := range in[slipway.DifferenceRunning] {
		waits = append(waits, fmt.Sprintf("%s is at step %s", d.Summary, d.Step))
	}
	for _, d := range in[slipway.DifferenceRetrying] {
		waits = append(waits, fmt.Sprintf("%s will be tried again: %s", d.Summary, d.Error))
	}
	for _, d := range in[slipway.DifferenceReady] {
		waits = append(waits, d.Summary+" is ready to run")
	}
	waits = append(waits, groupWaits(in[slipway.DifferenceWaiting])...)
	if len(waits) > maxWaits {
		waits = append(waits[:maxWaits], fmt.Sprintf("and %d more; see `ckecli plan`", len(waits)-maxWaits))
	}
	return waits
}

func (p *progress) showWaits(waits []string) {
	for _, wait := range waits {
		p.console.line(markWaiting, "%s", wait)
	}
}

// showUnfinished ends a run that did not converge. Failures come last, where the eye falls.
func (p *progress) showUnfinished() {
	p.console.say("\nNot done:")
	p.showWaits(p.describeWaits())
	if p.status == nil {
		return
	}
	failed, names := byState(p.status.Plan)[slipway.DifferenceFailed], namesOf(p.status)
	for _, d := range failed[:min(len(failed), maxListed)] {
		p.showFailure(d, names)
	}
	if len(failed) > maxListed {
		p.console.line(markFailed, "and %d more; see `ckecli status -o full`", len(failed)-maxListed)
	}
}

// conclude ends a run that converged.
func (p *progress) conclude(now time.Time) {
	status := p.status
	p.console.line(markDone, "cluster %s has converged at generation %d (%s): %d of %s ready", status.Name, status.ObservedGeneration,
		now.Sub(p.began).Round(100*time.Millisecond), status.Kubernetes.ReadyNodes, count(len(status.Nodes), "node"))
	for _, wait := range groupWaits(byState(status.Plan)[slipway.DifferenceDeferred]) {
		p.console.line(markWaiting, "deferred: %s", wait)
	}
	if !status.CertificatesExpire.IsZero() {
		p.console.say("%s The daemon `cke` renews certificates, and so does another apply.", certificateOutlook(status, now))
	}
	p.console.say("To check pods, Services and DNS on each node: ckecli smoke-test")
	p.console.say("To get a kubeconfig: ckecli kubernetes issue > kubeconfig")
}
