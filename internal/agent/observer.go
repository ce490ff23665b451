package agent

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	slowLook = 2 * time.Second
	fastLook = 200 * time.Millisecond
	// fastFor bounds the fast looks that follow a start, or a service turning unhealthy.
	fastFor = time.Minute
	// probeWait is how long a look waits for probes. A later verdict wakes the watch.
	probeWait   = 150 * time.Millisecond
	lookTimeout = 15 * time.Second
	// hungLook allows for hashing every program again on a slow disk.
	hungLook = time.Minute
	// blindLimit is how many looks in a row may fail before the watch ends, which makes the node unknown.
	blindLimit = 3
)

// observer looks at the node and numbers its reports.
type observer struct {
	*machine
	fence  *fence
	wakeUp chan struct{}

	// looking keeps looks in turn, so that a higher serial is never an older view. It guards last, driver and copies.
	looking sync.Mutex
	last    agentwire.Snapshot
	driver  driverWatch
	copies  storeCopyWatch

	mu             sync.Mutex
	vitals         map[service.Name]*vitals
	unhealthySince map[service.Name]time.Time
}

func newObserver(m *machine, f *fence) *observer {
	return &observer{
		machine: m, fence: f, wakeUp: make(chan struct{}, 1),
		vitals: map[service.Name]*vitals{}, unhealthySince: map[service.Name]time.Time{},
	}
}

// wake has the watch look now.
func (o *observer) wake() {
	wait.Wake(o.wakeUp)
}

// expect has the watch follow a service that is about to start closely.
func (o *observer) expect(name service.Name) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unhealthySince[name] = time.Now()
}

// pace notes which services are unhealthy, and returns the time until the next look.
func (o *observer) pace(services map[service.Name]service.Status) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.unhealthySince, func(name service.Name, _ time.Time) bool {
		status, installed := services[name]
		return !installed || status.Healthy
	})
	interval := slowLook
	for name, status := range services {
		if status.Healthy {
			continue
		}
		if o.unhealthySince[name].IsZero() {
			o.unhealthySince[name] = time.Now()
		}
		if time.Since(o.unhealthySince[name]) < fastFor {
			interval = fastLook
		}
	}
	return interval
}

// watch sends each Snapshot after the one numbered sent, until ctx ends or the node can no longer be seen.
func (o *observer) watch(ctx context.Context, sent uint64, send func(*agentwire.Snapshot) error) error {
	for failures, interval := 0, fastLook; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-o.wakeUp:
		case <-time.After(interval):
		}
		// An earlier leader may have claimed the node since hello. A refusal concerns changes, not the watch.
		entering, cancel := context.WithTimeout(ctx, slowLook)
		_ = o.fence.enter(entering)
		cancel()

		snapshot, err := o.lookInTime(ctx)
		if err != nil {
			if failures++; failures == blindLimit || errors.Is(err, agentwire.ErrForeign) || errors.Is(err, errLookHangs) {
				return err
			}
			interval = slowLook
			continue
		}
		failures, interval = 0, o.pace(snapshot.Report.Services)
		if snapshot.Serial > sent {
			if err := send(snapshot); err != nil {
				return err
			}
			sent = snapshot.Serial
		}
	}
}

var errLookHangs = errors.New("a look at the node's files hangs: check its disks and network mounts")

// lookInTime gives up on a look that is stuck in the kernel, or the last report would stand for ever.
func (o *observer) lookInTime(ctx context.Context) (*agentwire.Snapshot, error) {
	var snapshot *agentwire.Snapshot
	done := make(chan error, 1)
	go func() {
		var err error
		snapshot, err = o.look(ctx, time.Time{})
		done <- err
	}()
	select {
	case err := <-done:
		return snapshot, err
	case <-time.After(hungLook):
		return nil, errLookHangs
	}
}

// lookAfresh waits for a new verdict from every probe, however slow.
func (o *observer) lookAfresh(ctx context.Context) (*agentwire.Snapshot, error) {
	since := time.Now()
	snapshot, err := o.look(ctx, since)
	if err != nil {
		return nil, err
	}
	var late []<-chan struct{}
	o.mu.Lock()
	for name, v := range o.vitals {
		if snapshot.Report.Services[name].State != service.Running {
			continue
		}
		for _, c := range []*check{v.readiness, v.liveness} {
			if done := c.refresh(since); done != nil {
				late = append(late, done)
			}
		}
	}
	o.mu.Unlock()
	if len(late) == 0 {
		return snapshot, nil
	}
	awaitChecks(ctx, late...)
	return o.look(ctx, time.Time{})
}

// look reports on the node. It renews the verdicts that are due, and those from before since.
func (o *observer) look(ctx context.Context, since time.Time) (*agentwire.Snapshot, error) {
	o.looking.Lock()
	defer o.looking.Unlock()
	c, err := o.fence.standing()
	if err != nil {
		return nil, err
	}
	report := agentapi.Report{Host: o.host(), Restore: o.restoreRecord().RestoreMarks}
	if c != nil {
		report.Claimed, report.Runtime, report.Address = true, c.Runtime, c.Address
		report.StoreCopy = o.copies.look(o.machine)
		if c.Runtime == agentapi.RuntimeHost {
			report.Host.UntoldDriver = o.driver.look(ctx, o.machine, c.CRISocket)
		}
	} else {
		if report.Occupant = o.occupant(); report.Occupant != "" {
			report.ContainersOfCKE = o.containersOfCKE()
		}
	}
	if report.Programs, err = o.pushedPrograms(); err != nil {
		return nil, err
	}
	if report.EtcdData, err = o.etcdData(); err != nil {
		return nil, err
	}
	if report.Services, err = o.services(ctx, since); err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(report, o.last.Report) {
		o.last = agentwire.Snapshot{Serial: o.last.Serial + 1, Report: report}
	}
	snapshot := o.last
	snapshot.Uptime = o.uptime()
	return &snapshot, nil
}

func (o *observer) services(ctx context.Context, since time.Time) (map[service.Name]service.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	records, err := o.records()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, r := range records {
		names = append(names, r.Name.Unit())
	}
	units, err := o.systemd.units(ctx, names)
	if err != nil {
		return nil, err
	}

	running := map[service.Name]*vitals{}
	var checks []<-chan struct{}
	for _, r := range records {
		if u := units[r.Name.Unit()]; u.up() {
			v, err := o.vitalsOf(ctx, r, u)
			if err != nil {
				return nil, err
			}
			running[r.Name] = v
			checks = append(checks, refreshIfDue(v.readiness, since), refreshIfDue(v.liveness, since))
		}
	}
	waiting, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	awaitChecks(waiting, checks...)

	services := map[service.Name]service.Status{}
	for _, r := range records {
		services[r.Name] = o.status(r, units[r.Name.Unit()], running[r.Name])
	}
	return services, nil
}

// refreshIfDue probes a healthy service at the slow pace even while looks are fast. It returns a
// channel only where waiting is likely to pay, and so not for a probe that failed last time.
func refreshIfDue(c *check, since time.Time) <-chan struct{} {
	last := c.latest()
	due := time.Now().Add(-slowLook * 3 / 4)
	if last.problem != "" {
		due = time.Now().Add(-fastLook * 3 / 4)
	}
	if since.After(due) {
		due = since
	}
	if done := c.refresh(due); last.failingSince.IsZero() {
		return done
	}
	return nil
}

// status takes nil vitals for a unit that is not up.
func (m *machine) status(r *record, u unit, v *vitals) service.Status {
	status := service.Status{
		Generation: r.Generation, Hashes: r.Hashes, Proven: r.Proven, Confirmed: r.confirmed(),
		State: u.state(), Drift: m.drift(r),
		RestartPending: u.state() == service.Running && (r.Outdates || r.StaleInvocation != "" && u.Invocation == r.StaleInvocation),
	}
	if m.exists(specPath(r.Name, r.ProvenHash)) {
		status.ProvenHash = r.ProvenHash
	}
	if len(r.Programs) > 0 {
		status.Version, status.Digest = r.Programs[0].Version, r.Programs[0].Digest
	}
	for _, path := range r.Certificates {
		status.Certificates = append(status.Certificates, m.certificateStatus(path))
	}
	switch {
	case v != nil:
		status.Message = v.readiness.latest().problem
		status.Healthy, status.Sick = status.Message == "", v.liveness.latest().sick(v.started, m.slack(r))
	case status.State == service.Crashing:
		status.Message = "has exited, and systemd will start it again"
	case status.State == service.Running:
		status.Message = "is stopping"
	case u.Busy:
		status.Message = "waits for systemd to start it"
	default:
		status.Message = "is not running"
	}
	return status
}
