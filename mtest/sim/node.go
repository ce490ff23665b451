package sim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	restartDelay = time.Second
	sickAfter    = 30 * time.Second
	// lateCrashAfter is shorter than any sensible proof of health.
	lateCrashAfter = 2 * time.Second
)

// host is one machine, with its systemd.
type host struct {
	w             *world
	address, name string

	off, sshCut, peerCut, foreign, diskFull bool
	boots                                   int
	bootedAt                                time.Time
	// disowned means that it left while it seemed to be foreign, and so could not be wiped, or that it was claimed after its wipe.
	disowned bool
	// broken fails the repair queue's health check, and budgetRefuses keeps a pod on its Node.
	broken, budgetRefuses, shuttingDown bool
	// bringsRuntime means that a container runtime answers before Slipway comes.
	bringsRuntime bool

	claimed  bool
	token    agentapi.Token
	programs []string
	units    []*unit
	// data is etcd's folder. unmounted is one whose disk is away for a while.
	data, unmounted *etcdData

	// report is nil once it is out of date.
	report *agentapi.Report
}

// unit is an installed service and its process.
type unit struct {
	spec         service.Spec
	hashes       service.Hashes
	certificates []service.CertificateStatus
	proven       service.Generation
	provenHash   string
	provenSpec   service.Spec
	provenFlaw   flaw
	drift        []string
	// damaged files keep the next process from starting.
	damaged, disabled bool

	state service.State
	// startAt is when systemd starts the unit by itself, or zero.
	startAt time.Time
	exits   int
	process
}

// process is what a restart forgets.
type process struct {
	// started is the Spec that the process began with.
	started service.Spec
	flaw    flaw
	// A process serves once it is warm, which it becomes at warmAt.
	warmAt                     time.Time
	warm, healthy, sick, stale bool
	hungSince                  time.Time
	// member is the data that an etcd has open, and pausedUntil the end of its defragmentation.
	member      *etcdData
	pausedUntil time.Time
	// registered means that a kubelet has made its one try to create its Node.
	registered bool
}

// flaw is what a bad flag does to a process.
type flaw string

const (
	crashes     flaw = "--crash"
	crashesLate flaw = "--crash-late"
	neverReady  flaw = "--never-ready"
	// deaf kubelets pass their health check, and cannot reach the API server.
	deaf flaw = "--deaf"
)

func flawOf(args []string) flaw {
	for _, arg := range args {
		if f := flaw(arg); f == crashes || f == crashesLate || f == neverReady || f == deaf {
			return f
		}
	}
	return ""
}

func (h *host) unit(name service.Name) *unit {
	for _, u := range h.units {
		if u.spec.Name == name {
			return u
		}
	}
	return nil
}

func (h *host) healthy(name service.Name) bool {
	u := h.unit(name)
	return u != nil && u.healthy
}

func (u *unit) alive() bool { return u != nil && u.warm && u.hungSince.IsZero() }

func (u *unit) working() bool { return u.alive() && u.flaw != neverReady && u.pausedUntil.IsZero() }

func (u *unit) confirmed() bool { return u.provenHash == u.hashes.Restart }

// live is the content of the unit's Live file.
func (u *unit) live() string {
	for _, f := range u.spec.Files {
		if f.Live {
			return f.Content
		}
	}
	return ""
}

// leadsTo reports whether one of the host's proxies works and has an upstream that is good.
func (h *host) leadsTo(proxy service.Name, good func(*host) bool) bool {
	u := h.unit(proxy)
	return u.working() && slices.ContainsFunc(h.w.hosts, func(other *host) bool {
		return good(other) && strings.Contains(u.live(), other.address)
	})
}

func (h *host) reachesAPI() bool {
	return h.leadsTo(service.Rivers, func(other *host) bool { return other.healthy(service.APIServer) })
}

func (h *host) hasRuntime() bool { return h.bringsRuntime || h.unit(service.Containerd).working() }

func (h *host) changed() {
	h.report = nil
	h.w.wake()
}

func (h *host) start(u *unit) {
	was := u.state
	u.state, u.startAt = service.Running, time.Time{}
	u.process = process{started: u.spec, flaw: flawOf(u.spec.ExtraArgs), warmAt: h.w.now.Add(h.w.between(200*time.Millisecond, 1500*time.Millisecond))}
	if u.flaw == crashes || u.damaged || len(h.missingPrograms(u.spec)) > 0 || u.spec.Name == service.Etcd && !h.w.startEtcd(h, u) {
		u.state = was
		h.exit(u)
		return
	}
	h.changed()
}

// exit ends a process against systemd's will.
func (h *host) exit(u *unit) {
	if u.state != service.Crashing {
		h.w.logf("  %s on %s exits", u.spec.Name, h.name)
		h.changed()
	}
	u.state, u.startAt, u.process = service.Crashing, h.w.now.Add(restartDelay), process{}
	u.exits++
}

func (h *host) stop(u *unit) {
	u.state, u.startAt, u.process = service.Stopped, time.Time{}, process{}
	h.changed()
}

func (h *host) powerOff() {
	h.off, h.shuttingDown = true, false
	for _, u := range h.units {
		h.stop(u)
	}
	h.changed()
}

func (h *host) powerOn() {
	if !h.off {
		return
	}
	h.off, h.bootedAt = false, h.w.now
	h.boots++
	for _, u := range h.units {
		if !u.disabled {
			u.startAt = h.w.now.Add(h.w.between(tick, 3*time.Second))
		}
	}
	h.changed()
}

// erase takes away all that Slipway put on the host.
func (h *host) erase() {
	h.claimed, h.token, h.programs, h.units, h.data, h.unmounted = false, agentapi.Token{}, nil, nil, nil, nil
	h.disowned = false
	h.w.ledger.forget(h)
	h.changed()
}

func (h *host) advance() {
	now := h.w.now
	for _, u := range h.units {
		switch {
		case u.state != service.Running:
			if !u.startAt.IsZero() && !now.Before(u.startAt) {
				h.start(u)
			}
		case !u.warm:
			u.warm = !now.Before(u.warmAt)
		case u.flaw == crashesLate && now.Sub(u.warmAt) > lateCrashAfter:
			h.exit(u)
		case !u.pausedUntil.IsZero() && now.After(u.pausedUntil):
			u.pausedUntil = time.Time{}
		case u.sick != (!u.hungSince.IsZero() && now.Sub(u.hungSince) >= sickAfter):
			u.sick = !u.sick
			h.changed()
		}
	}
}

func (h *host) settle() {
	for _, u := range h.units {
		if healthy := u.working() && h.supports(u); healthy != u.healthy {
			u.healthy = healthy
			h.changed()
		}
	}
}

// supports reports whether all is there that a service's readiness probe looks at.
func (h *host) supports(u *unit) bool {
	switch u.spec.Name {
	case service.Etcd:
		return h.w.etcd.serves(h)
	case service.APIServer:
		return h.leadsTo(service.EtcdRivers, h.w.etcd.serves)
	case service.Kubelet, service.Images:
		return h.hasRuntime()
	}
	return true
}

func (h *host) missingPrograms(spec service.Spec) (missing []string) {
	for _, p := range spec.Programs {
		if !p.Self && !slices.ContainsFunc(h.programs, func(path string) bool { return p.Digest != "" && strings.Contains(path, p.Digest) }) {
			missing = append(missing, p.Path()+" is missing or damaged")
		}
	}
	return missing
}

// look is the agent's report.
func (h *host) look() *agentapi.Report {
	if h.report != nil {
		return h.report
	}
	h.report = &agentapi.Report{
		Claimed: h.claimed, BootedAt: h.bootedAt, Programs: slices.Clone(h.programs),
		Host:     agentapi.Host{Arch: "amd64", BootID: strconv.Itoa(h.boots), CgroupV2: true},
		Services: make(map[service.Name]service.Status, len(h.units)),
	}
	if h.claimed {
		h.report.Address = h.address
		if h.report.Runtime = agentapi.RuntimeSlipway; h.bringsRuntime {
			h.report.Runtime = agentapi.RuntimeHost
		}
	}
	if h.data != nil {
		h.report.EtcdData = []string{volume}
	}
	for _, u := range h.units {
		status := service.Status{
			Generation: u.spec.Generation, Hashes: u.hashes, Proven: u.proven, ProvenHash: u.provenHash, Confirmed: u.confirmed(),
			Version: u.spec.Programs[0].Version, Digest: u.spec.Programs[0].Digest,
			State: u.state, Healthy: u.healthy, Sick: u.sick, RestartPending: u.stale,
			Drift: slices.Concat(u.drift, h.missingPrograms(u.spec)), Certificates: slices.Clone(u.certificates),
		}
		if !u.healthy {
			status.Message = "is not ready"
		}
		h.report.Services[u.spec.Name] = status
	}
	return h.report
}
