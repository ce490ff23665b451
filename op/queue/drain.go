package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	firstBackOff   = 15 * time.Second
	longestBackOff = 20 * time.Minute
)

// drain is the drain of one entry's node.
type drain struct {
	policy  eviction.Policy
	timeout time.Duration
	// retries, if set, limits how often a budget is asked again.
	retries *int
	// began is when the entry became draining. giveUp stores its back-off.
	began  time.Time
	giveUp func(ctx context.Context, w plan.World, why string) error
}

func (d drain) deadline() time.Time { return d.began.Add(d.timeout) }

// schedulable reports whether pods may have come to a node since its drain: someone has uncordoned it, or its Node is a new one.
func schedulable(v *plan.View, n *plan.Node) bool {
	object, registered := v.Seen.Kube.Nodes[n.Name()]
	return registered && !object.Unschedulable
}

// backOff notes one more failed drain.
func backOff(p *slipway.QueueProgress, now time.Time, why string) {
	p.DrainBackOffCount++
	p.LastTransitionTime, p.Stage, p.Reason = now, "", why
	p.DrainBackOffExpire = now.Add(min(firstBackOff<<min(max(p.DrainBackOffCount-1, 0), 10), longestBackOff))
}

// awaitBackOff makes an operation wait until the entry may be tried again, and reports whether it must.
func awaitBackOff(v *plan.View, o *plan.Operation, p slipway.QueueProgress) bool {
	if !v.Now.Before(p.DrainBackOffExpire) {
		return false
	}
	o.Until, o.WaitsFor = p.DrainBackOffExpire, "the end of its back-off at "+clockTime(p.DrainBackOffExpire)
	if p.Reason != "" {
		o.WaitsFor += ", since " + p.Reason
	}
	return true
}

// dryRun cordons first, so that no pod arrives after it. Nothing is evicted unless everything could be.
func (d drain) dryRun() plan.Step {
	return plan.Step{Name: "dry-run", Run: func(ctx context.Context, w plan.World) error {
		if err := w.Kube.Cordon(ctx, d.policy.Node); err != nil {
			return err
		}
		if err := w.Kube.TryDrain(ctx, d.policy); err != nil && ctx.Err() == nil {
			return d.fail(ctx, w, err.Error())
		}
		return ctx.Err()
	}}
}

// evict goes on with the drain for a while. The steps after it run only once the Node is drained.
func (d drain) evict() plan.Step {
	return plan.Step{Name: "drain", Run: func(ctx context.Context, w plan.World) error {
		now, policy := w.Clock.Now(), d.policy
		policy.Limit, policy.Patience = min(eviction.Slice, d.deadline().Sub(now)), d.timeout
		if d.retries != nil {
			policy.Patience = d.began.Add(time.Duration(min(*d.retries, 20_000)) * min(policy.Interval, 24*time.Hour)).Sub(now)
		}
		err := w.Kube.Drain(ctx, policy)
		blocked, _ := errors.AsType[*eviction.Blocked](err)
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case blocked != nil && blocked.Refused:
			return d.fail(ctx, w, err.Error())
		case !w.Clock.Now().Before(d.deadline()):
			return d.fail(ctx, w, fmt.Sprintf("after %s, %v", d.timeout, err))
		}
		return err
	}}
}

// timeOut backs off an entry whose time ran out while it waited for something other than its pods.
func (d drain) timeOut(o *plan.Operation) {
	why := fmt.Sprintf("after %s, it still waited for %s", d.timeout, o.WaitsFor)
	o.Name, o.Reason, o.WaitsFor, o.Claims, o.Outage = o.Queue+"-drain-timeout", why, "", nil, ""
	o.Summary = "back off from trying to " + o.Summary
	o.Steps = []plan.Step{{Name: "back-off", Run: func(ctx context.Context, w plan.World) error { return d.giveUp(ctx, w, why) }}}
}

// fail backs off, and ends the operation with the reason in its record.
func (d drain) fail(ctx context.Context, w plan.World, why string) error {
	if err := d.giveUp(ctx, w, why); err != nil {
		return err
	}
	return backedOff(why)
}

// backedOff is no failure of the operation: the entry has its own time to try again.
type backedOff string

func (why backedOff) Error() string { return "it backs off, since " + string(why) }

func (backedOff) Unwrap() error { return plan.ErrStale }
