package agent

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	// sickAfter is how long liveness must fail without a break.
	sickAfter = 30 * time.Second
	// startAllowance is how long a new process has to pass liveness for the first time.
	startAllowance = 2 * time.Minute
)

// vitals follows the health of one process. A restart begins new vitals.
type vitals struct {
	invocation          string
	started             time.Time
	readiness, liveness *check
}

// check runs a probe in the background, so that a service that hangs holds up no look.
type check struct {
	prober   prober
	onChange func()

	mu       sync.Mutex
	underWay chan struct{}
	verdict  verdict
}

// verdict is what a check has found so far.
type verdict struct {
	// problem is empty if the last run passed.
	problem      string
	at           time.Time
	everPassed   bool
	failingSince time.Time
}

func (v verdict) after(problem string, now time.Time) verdict {
	v.problem, v.at = problem, now
	if problem == "" {
		v.everPassed, v.failingSince = true, time.Time{}
	} else if v.failingSince.IsZero() {
		v.failingSince = now
	}
	return v
}

// sick judges the liveness verdict of a process that began at started.
func (v verdict) sick(started time.Time, slack time.Duration) bool {
	failedLong := !v.failingSince.IsZero() && v.at.Sub(v.failingSince) >= sickAfter+slack
	return failedLong && (v.everPassed || v.at.Sub(started) >= startAllowance+slack)
}

// slack is the further time that a service needs on account of its data. A restart would only make it begin again.
func (m *machine) slack(r *record) (slack time.Duration) {
	for _, dir := range r.Dirs {
		if info, err := os.Stat(m.at(dir, "member/snap/db")); err == nil && r.Name == service.Etcd {
			slack += service.TimeForDatabase(info.Size())
		}
	}
	return slack
}

func newCheck(m *machine, probe service.Probe, onChange func()) *check {
	c := &check{prober: prober{machine: m, probe: probe}, onChange: onChange}
	if probe != (service.Probe{}) {
		c.verdict.problem = "is starting"
	}
	return c
}

func (c *check) latest() verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.verdict
}

// refresh sees to a verdict from after since. It returns nil if there is one, or a channel that closes when there is.
func (c *check) refresh(since time.Time) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.prober.probe == (service.Probe{}) || c.verdict.at.After(since) {
		return nil
	}
	if c.underWay == nil {
		c.underWay = make(chan struct{})
		go c.run()
	}
	return c.underWay
}

func (c *check) run() {
	problem := c.prober.run()
	c.mu.Lock()
	defer c.mu.Unlock()
	if problem != c.verdict.problem {
		c.onChange()
	}
	c.verdict = c.verdict.after(problem, time.Now())
	close(c.underWay)
	c.underWay = nil
}

// awaitChecks waits for the channels from refresh, or until ctx ends.
func awaitChecks(ctx context.Context, checks ...<-chan struct{}) {
	for _, done := range checks {
		if done != nil {
			select {
			case <-done:
			case <-ctx.Done():
			}
		}
	}
}

// vitalsOf returns the vitals of a service whose unit is up.
func (o *observer) vitalsOf(ctx context.Context, r *record, u unit) (*vitals, error) {
	current := func() *vitals {
		v := o.vitals[r.Name]
		if v != nil && v.invocation == u.Invocation && v.readiness.prober.probe == r.Readiness && v.liveness.prober.probe == r.Liveness {
			return v
		}
		return nil
	}
	o.mu.Lock()
	v := current()
	o.mu.Unlock()
	if v != nil {
		return v, nil
	}
	p, err := o.systemd.process(ctx, r.Name.Unit())
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if v = current(); v == nil {
		v = &vitals{invocation: u.Invocation, started: time.Now().Add(-p.Age), readiness: newCheck(o.machine, r.Readiness, o.wake)}
		if v.liveness = v.readiness; r.Liveness != r.Readiness {
			v.liveness = newCheck(o.machine, r.Liveness, o.wake)
		}
		o.vitals[r.Name] = v
	}
	return v, nil
}
