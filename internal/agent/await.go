package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	awaitInterval = 100 * time.Millisecond
	// A wait for a start looks again after a tenth of its time so far, within these bounds.
	firstStartLook, lastStartLook = 20 * time.Millisecond, 250 * time.Millisecond
	// exitLimit is how many exits prove that a service will not stay up.
	exitLimit = 3
)

// awaitStart waits for a queued start, and fails if systemd could not run the program.
func (m *machine) awaitStart(ctx context.Context, name service.Name) error {
	u, err := m.awaitJob(ctx, name)
	if err != nil || u.up() {
		return err
	}
	p, err := m.systemd.process(ctx, name.Unit())
	if err != nil {
		return err
	}
	if p.neverRan() {
		return m.failure(ctx, name, p.Started, "cannot be started ("+p.ending()+")", true)
	}
	if u.state() == service.Stopped {
		return fmt.Errorf("systemd did not start %s: was it stopped meanwhile, or is the node shutting down?", name.Unit())
	}
	return nil // It ran and has exited already, which is for Await to judge.
}

// trial is an Await under way.
type trial struct {
	agentapi.Await
	record *record
	began  time.Time

	logSince     time.Time
	invocation   string
	exited       map[string]bool
	ending       string
	passingSince time.Time
}

func (a *agent) await(ctx context.Context, request agentapi.Await) error {
	name := request.Service
	if err := unitfile.CheckName("service", string(name)); err != nil {
		return err
	}
	if _, err := a.fence.check(); err != nil {
		return err
	}
	r, err := a.record(name)
	if err != nil {
		return err
	}
	if r == nil {
		return fmt.Errorf("%s is not installed", name.Unit())
	}
	p, err := a.systemd.process(ctx, name.Unit())
	if err != nil {
		return err
	}
	t := &trial{Await: request, record: r, began: time.Now(), logSince: p.Started, exited: map[string]bool{}}
	for {
		if proved, err := a.advance(ctx, t); proved || err != nil {
			return err
		}
		if err := wait.Sleep(ctx, t.interval()); err != nil {
			return err
		}
	}
}

// interval is the time until the next look. A hold on health is always watched closely.
func (t *trial) interval() time.Duration {
	if !t.Alive {
		return awaitInterval
	}
	return min(max(time.Since(t.began)/10, firstStartLook), lastStartLook)
}

// advance looks at the service once, and reports whether it has proved itself.
func (a *agent) advance(ctx context.Context, t *trial) (bool, error) {
	if _, err := a.fence.check(); err != nil {
		return false, err
	}
	u, err := a.unit(ctx, t.Service)
	if err == nil {
		err = a.countExits(ctx, t, u)
	}
	if err != nil {
		return false, err
	}

	problem := "is not running"
	switch {
	case len(t.exited) >= exitLimit:
		return false, a.failure(ctx, t.Service, t.logSince, "keeps exiting"+t.ending, true)
	case u.Active == "inactive" && u.state() == service.Stopped && !u.Busy:
		// systemd restarts a service that exits, so this is not the service's fault.
		return false, fmt.Errorf("%s was stopped on the node while it was awaited", t.Service.Unit())
	case u.up():
		if problem, err = a.examine(ctx, t, u); err != nil {
			return false, err
		}
	}

	if problem == "" {
		if t.passingSince.IsZero() {
			t.passingSince = time.Now()
		}
		return time.Since(t.passingSince) >= t.Hold, nil
	}
	t.passingSince = time.Time{}
	if service.IsFault(problem) {
		return false, &service.Failure{Service: t.Service, Reason: problem} // The log would only say the same.
	}
	if time.Since(t.began) < t.Timeout {
		return false, nil
	}
	return false, a.failure(ctx, t.Service, t.logSince, fmt.Sprintf("%s after %s%s", problem, t.Timeout, t.ending), len(t.exited) > 0)
}

func (a *agent) countExits(ctx context.Context, t *trial, u unit) error {
	if u.Invocation != t.invocation {
		if t.invocation != "" {
			t.exited[t.invocation] = true
		}
		t.invocation, t.passingSince = u.Invocation, time.Time{}
	}
	if u.state() != service.Crashing || t.exited[u.Invocation] {
		return nil
	}
	t.exited[u.Invocation] = true
	p, err := a.systemd.process(ctx, t.Service.Unit())
	if p.Code != 0 || p.neverRan() {
		t.ending = " (" + p.ending() + ")"
	}
	return err
}

// examine probes through the observer, so that the Report which follows agrees with the outcome.
func (a *agent) examine(ctx context.Context, t *trial, u unit) (string, error) {
	v, err := a.observer.vitalsOf(ctx, t.record, u)
	if err != nil {
		return "", err
	}
	c := v.readiness
	if t.Alive {
		c = v.liveness
	}
	awaitChecks(ctx, c.refresh(time.Now().Add(-t.interval()/2)))
	return c.latest().problem, ctx.Err()
}
