package op_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

// badFlag in extra_args makes any service exit at once.
const badFlag = "--bad-flag"

// badRegistry has no images.
const badRegistry = "bad.example"

// olderFlag marks a service as set up by an older Slipway.
const olderFlag = "--older"

// host is a machine and its agent.
type host struct {
	world         *world
	address, name string
	// Each of these hides the machine from the controller. Only off stops its services.
	off, connecting, foreign, noAgent bool
	// hung turns into off at the next call, and is not seen before.
	hung                bool
	failsChecks         bool
	peerPortBlocked     bool
	ownRuntime          bool
	bootedAt            time.Time
	occupant, claimedAs string
	cgroupV1            bool
	// cannotRun is a service and a version, which exits at once here.
	cannotRun string

	claimed  bool
	programs []string
	// etcdData is the ID of the member whose data is here, or 0.
	etcdData uint64
	units    map[service.Name]*unit
	marks    agentapi.RestoreMarks
	// kept counts the data folders that restores have put away.
	kept int
	// readOnly fails what a restore writes.
	readOnly bool
	lastSeen observed.Node
}

type unit struct {
	spec         service.Spec
	hashes       service.Hashes
	certificates map[string]service.CertificateStatus
	proven       service.Generation
	provenHash   string
	provenSpec   service.Spec

	state       service.State
	sick, stale bool
	drift       []string
	// unregistered is a kubelet that has yet to make its Node.
	unregistered bool
}

func (h *host) reachable() bool { return !h.off && !h.connecting && !h.foreign }

func (h *host) alive(name service.Name) bool {
	u := h.units[name]
	return !h.off && u != nil && u.state == service.Running && !u.sick && !u.expired(h.world.now)
}

func (u *unit) expired(now time.Time) bool {
	for _, c := range u.certificates {
		if now.After(c.NotAfter) {
			return true
		}
	}
	return false
}

func (h *host) healthy(name service.Name) bool {
	switch {
	case !h.alive(name):
		return false
	case name == service.Etcd:
		return h.world.etcd.hasQuorum() && h.world.etcd.attends(h.address)
	case name == service.APIServer:
		return h.world.etcd.hasQuorum() && h.alive(service.EtcdRivers)
	}
	return h.fault(name) == ""
}

// fault is what a service reports that cannot pull its images.
func (h *host) fault(name service.Name) string {
	if name == service.Images && strings.Contains(h.units[name].file("/etc/slipway/images.json"), badRegistry) {
		return service.FaultMessage("cannot pull from " + badRegistry)
	}
	return ""
}

func (h *host) observe() observed.Node {
	switch {
	case h.off:
		return observed.Node{Unknown: "no route to host"}
	case h.connecting:
		return observed.Node{Unknown: "connecting over SSH", Connecting: true}
	case h.noAgent:
		return observed.Node{Unknown: "found no cke-node", NoAgent: true}
	case h.foreign:
		return observed.Node{Unknown: "the machine belongs to another cluster", Foreign: true, Taken: true}
	}
	report := &agentapi.Report{
		Occupant: h.occupant, Address: h.claimedAs, Restore: h.marks,
		Claimed: h.claimed, BootedAt: h.bootedAt, Programs: slices.Sorted(slices.Values(h.programs)), Services: map[service.Name]service.Status{},
		Host: agentapi.Host{Arch: "amd64", BootID: h.bootedAt.Format(time.RFC3339), CgroupV2: !h.cgroupV1, ResolvConf: "/etc/resolv.conf", Nameservers: []string{"198.51.100.53"}},
	}
	if h.claimed && h.ownRuntime {
		report.Runtime = agentapi.RuntimeHost
	} else if h.claimed {
		report.Runtime = agentapi.RuntimeSlipway
	}
	if h.etcdData != 0 {
		report.EtcdData = []string{slipway.DefaultEtcdVolumeName}
	}
	for name := range h.units {
		report.Services[name] = h.status(name)
	}
	return observed.Node{Report: report}
}

func (h *host) status(name service.Name) service.Status {
	u := h.units[name]
	status := service.Status{
		Generation: u.spec.Generation, Hashes: u.hashes, Proven: u.proven, ProvenHash: u.provenHash, Confirmed: u.provenHash == u.hashes.Restart,
		Version: u.spec.Programs[0].Version, Digest: u.spec.Programs[0].Digest,
		State: u.state, Healthy: h.healthy(name), Sick: u.sick, Drift: u.drift, RestartPending: u.stale && u.state == service.Running,
	}
	for _, path := range slices.Sorted(maps.Keys(u.certificates)) {
		status.Certificates = append(status.Certificates, u.certificates[path])
	}
	switch {
	case u.state != service.Running:
		status.Message = "it is " + string(u.state)
	case !status.Healthy:
		status.Message = cmp.Or(h.fault(name), "its probe fails")
	}
	return status
}

func (h *host) start(name service.Name) {
	u := h.units[name]
	u.state, u.sick, u.stale, u.unregistered = service.Running, false, false, name == service.Kubelet
	broken := h.world.brokenByThisBuild == name && !slices.Contains(u.spec.Args, olderFlag)
	broken = broken || h.cannotRun == string(name)+" "+u.spec.Programs[0].Version
	if broken || slices.Contains(u.spec.ExtraArgs, badFlag) || name == service.Etcd && !h.world.etcd.start(h) {
		u.state = service.Crashing
	}
}

func (h *host) erase() {
	h.marks, h.kept = agentapi.RestoreMarks{}, 0
	h.claimed, h.programs, h.etcdData, h.units = false, nil, 0, map[service.Name]*unit{}
}

func (u *unit) file(path string) string {
	for _, f := range u.spec.Files {
		if f.Path == path {
			return f.Content
		}
	}
	return ""
}

// change refuses what the agent refuses.
func (h *host) change(do func() error) error {
	if !h.reachable() || !h.claimed {
		return fmt.Errorf("%s is not connected, or not claimed", h.name)
	}
	return do()
}

func (h *host) changeUnit(name service.Name, do func(*unit) error) error {
	return h.change(func() error {
		if h.units[name] == nil {
			return fmt.Errorf("%s is not installed", name.Unit())
		}
		return do(h.units[name])
	})
}

func (h *host) Ping(ctx context.Context) error {
	_, err := h.Probe(ctx)
	return err
}

func (h *host) Probe(context.Context) (*agentapi.Report, error) {
	h.off, h.hung = h.off || h.hung, false
	if seen := h.observe(); seen.Report != nil {
		return seen.Report, nil
	}
	return nil, fmt.Errorf("%s is not connected", h.name)
}

func (h *host) Claim(ctx context.Context, _ string) error {
	_, err := h.Probe(ctx)
	h.claimed = h.claimed || err == nil
	return err
}

func (h *host) NewKeys(_ context.Context, paths []string) (map[string][]byte, error) {
	requests := map[string][]byte{}
	return requests, h.change(func() error {
		for _, path := range paths {
			requests[path] = []byte(path)
		}
		return nil
	})
}

func (h *host) Ensure(_ context.Context, request agentapi.Ensure) error {
	return h.change(func() error {
		spec := request.Spec
		if request.Proven {
			spec = h.units[spec.Name].provenSpec.WithLivePartsOf(spec)
		}
		if _, err := unitfile.Render(spec); err != nil {
			return err
		}
		for _, p := range spec.Programs {
			if !p.Self && !slices.Contains(h.programs, p.Path()) {
				return fmt.Errorf("%s must be pushed first", p.Name)
			}
		}
		if h.units[spec.Name] == nil {
			h.units[spec.Name] = &unit{certificates: map[string]service.CertificateStatus{}}
		}
		u, hashes := h.units[spec.Name], spec.Hashes()
		for path, issued := range request.Issued {
			var certificate service.CertificateStatus
			if err := json.Unmarshal(issued, &certificate); err != nil {
				return err
			}
			u.certificates[path] = certificate
		}
		u.stale = u.stale || hashes.Restart != u.hashes.Restart || len(request.Issued) > 0 && !request.Reloaded || len(u.drift) > 0 ||
			!slices.Equal(readAtStart(spec), readAtStart(u.spec))
		u.spec, u.hashes, u.drift = spec, hashes, nil
		if u.provenHash == hashes.Restart {
			u.proven = spec.Generation
		}
		if request.Restart || u.state != service.Running {
			h.start(spec.Name)
		}
		return nil
	})
}

// readAtStart lists the files that need a restart though the Restart hash leaves them out.
func readAtStart(spec service.Spec) []service.File {
	return slices.DeleteFunc(slices.Clone(spec.Files), func(f service.File) bool { return !f.Current || f.Live })
}

func (h *host) Restart(_ context.Context, name service.Name) error {
	return h.changeUnit(name, func(*unit) error {
		h.start(name)
		return nil
	})
}

func (h *host) Await(_ context.Context, request agentapi.Await) error {
	return h.changeUnit(request.Service, func(u *unit) error {
		switch {
		case u.state == service.Crashing:
			return &service.Failure{Service: request.Service, Reason: "keeps exiting", Log: []string{"exit status 1"}}
		case !h.alive(request.Service) || !request.Alive && !h.healthy(request.Service):
			return &service.Failure{Service: request.Service, Reason: cmp.Or(h.fault(request.Service), "fails its probe")}
		}
		return nil
	})
}

func (h *host) Confirm(_ context.Context, name service.Name, restartHash string) error {
	return h.changeUnit(name, func(u *unit) error {
		if u.hashes.Restart != restartHash {
			return fmt.Errorf("%s was changed before it could be confirmed", name.Unit())
		}
		u.proven, u.provenHash, u.provenSpec = u.spec.Generation, restartHash, u.spec
		return nil
	})
}

func (h *host) Remove(_ context.Context, name service.Name) error {
	return h.change(func() error {
		delete(h.units, name)
		return nil
	})
}

func (h *host) SetAsideEtcdData(ctx context.Context, volume string) error {
	return h.DeleteEtcdData(ctx, volume)
}

func (h *host) DeleteEtcdData(context.Context, string) error {
	return h.change(func() error {
		if h.units[service.Etcd] != nil {
			return errors.New("etcd is installed")
		}
		h.etcdData = 0
		return nil
	})
}

func (h *host) Reset(ctx context.Context) error {
	_, err := h.Probe(ctx)
	if err == nil {
		h.erase()
	}
	return err
}
