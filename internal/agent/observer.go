package agent

import (
	"context"
	"net/netip"
	"reflect"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	slowLook = 2 * time.Second
	fastLook = 200 * time.Millisecond
	// startingLook is the pace while all that is unhealthy has a process. Only its probes then run at fastLook.
	startingLook = time.Second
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

	// looking keeps looks in turn, so that a higher serial is never an older view. It guards the fields below it.
	looking sync.Mutex
	last    agentwire.Snapshot
	// lastBegan is when the look behind last began.
	lastBegan time.Time
	driver    driverWatch
	copies    storeCopyWatch
	// link is kept once found, since a node in IPVS mode has an address for every Service.
	link netip.Prefix

	// changedAt is the time of the latest change that the watch was told of. Checks set it under their own locks, so it has its own.
	changing  sync.Mutex
	changedAt time.Time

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

// lookAfresh waits for a new verdict from every probe, however slow.
func (o *observer) lookAfresh(ctx context.Context) (*agentwire.Snapshot, error) {
	since := time.Now()
	o.looking.Lock()
	snapshot, err := o.look(ctx, since)
	o.looking.Unlock()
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
	return o.lookAfter(ctx, time.Now())
}

// lookAfter returns a look that began after the given time. Those who wait for the same look share it.
func (o *observer) lookAfter(ctx context.Context, after time.Time) (*agentwire.Snapshot, error) {
	o.looking.Lock()
	defer o.looking.Unlock()
	if o.lastBegan.After(after) {
		return o.latest(), nil
	}
	return o.look(ctx, time.Time{})
}

// look reports on the node. It renews the verdicts that are due, and those from before since. The caller holds looking.
func (o *observer) look(ctx context.Context, since time.Time) (*agentwire.Snapshot, error) {
	began := time.Now()
	c, err := o.fence.standing()
	if err != nil {
		return nil, err
	}
	report := agentapi.Report{Host: o.host(), Restore: o.restoreRecord().RestoreMarks}
	if !o.link.IsValid() {
		o.link = linkOf(o.fence.caller.Address, assignedAddresses())
	}
	report.Host.Link = o.link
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
	o.lastBegan = began
	return o.latest(), nil
}

func (o *observer) latest() *agentwire.Snapshot {
	snapshot := o.last
	snapshot.Uptime = o.uptime()
	return &snapshot
}

func (o *observer) services(ctx context.Context, since time.Time) (map[service.Name]service.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	records, err := o.sharedRecords()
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
