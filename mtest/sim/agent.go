package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
)

// exitLimit is how many exits fail an Await.
const exitLimit = 3

var (
	errNotConnected = errors.New("not connected")
	errSuperseded   = errors.New("a later leader has reached the node")
	errUnclaimed    = errors.New("no cluster has claimed the node")
	errNotInstalled = errors.New("the service is not installed")
)

// agent is one operation's way to one host. It follows internal/agent.
type agent struct {
	r *run
	h *host
}

// Node implements plan.Nodes.
func (r *run) Node(address string) agentapi.Node { return agent{r, r.w.host(address)} }

// call takes its time to arrive, passes the fence, and leaves the cached report showing what it did.
func (a agent) call(do func() error) error {
	a.r.checkNotForeign(a.h)
	a.r.travel()
	defer a.r.c.refreshNode(a.h)
	if err := a.r.c.enter(a.h); err != nil {
		return err
	}
	return do()
}

func (a agent) change(act action, effect func() error) error {
	act.host, act.byAgent = a.h, true
	return a.call(func() error {
		if !a.h.claimed && act.verb != claim {
			return errUnclaimed
		}
		err := a.r.act(act, func() error {
			defer a.h.changed()
			return effect()
		})
		if a.r.losesAnswer() {
			a.r.c.dropLink(a.h)
			return errAnswerLost
		}
		return err
	})
}

func (a agent) Ping(context.Context) error {
	if !a.r.c.connected(a.h) {
		a.r.c.refreshNode(a.h)
		return errNotConnected
	}
	return nil
}

func (a agent) Probe(context.Context) (report *agentapi.Report, err error) {
	err = a.call(func() error {
		a.r.noteLook()
		report = a.h.look()
		return nil
	})
	return report, err
}

func (a agent) Claim(context.Context, string) error {
	return a.change(action{verb: claim}, func() error {
		// A wipe takes the token with it, so nothing refuses a deposed leader's late claim.
		if w := a.h.w; w.leader != a.r.c && !a.h.claimed {
			if _, enrolled := w.store.state.Roster[a.h.address]; !enrolled {
				a.h.disowned = true
			}
		}
		a.h.claimed, a.h.token = true, a.r.c.token
		return nil
	})
}

func (a agent) NewKeys(context.Context, []string) (map[string][]byte, error) {
	return nil, a.change(action{verb: makeKeys}, func() error { return nil })
}

func (a agent) Ensure(_ context.Context, request agentapi.Ensure) error {
	spec, h := request.Spec, a.h
	return a.change(action{verb: ensure, service: spec.Name}, func() error {
		if u := h.unit(spec.Name); request.Proven && u != nil {
			if u.provenHash == "" {
				return errors.New("no Spec has worked here")
			}
			spec = u.provenSpec.WithLivePartsOf(spec)
		}
		if missing := h.missingPrograms(spec); len(missing) > 0 {
			return errors.New(missing[0])
		}
		if h.diskFull {
			return errors.New("no space left on device")
		}
		u, hashes := h.unit(spec.Name), spec.Hashes()
		if u == nil {
			u = &unit{state: service.Stopped}
		}
		certificates, err := a.certificates(u, request)
		if err != nil {
			return err
		}
		a.r.checkMove(h, u, spec, hashes)
		a.r.checkSkew(h, u, spec)
		if u.spec.Name == "" {
			h.units = append(h.units, u)
		}
		outdated := u.damaged || hashes.Restart != u.hashes.Restart || len(request.Issued) > 0 && !request.Reloaded
		u.spec, u.hashes, u.certificates, u.drift, u.damaged, u.disabled = spec, hashes, certificates, nil, false, false
		if u.confirmed() {
			u.proven = spec.Generation
		}
		if spec.Name == service.Etcd {
			a.r.checkMemberEnv(h, u)
		}
		if u.state == service.Running && !request.Restart {
			u.stale = u.stale || outdated
			return nil
		}
		h.w.logf("  %s on %s starts at generation %d %v", spec.Name, h.name, spec.Generation.Number, spec.ExtraArgs)
		h.start(u)
		return nil
	})
}

func (a agent) certificates(u *unit, request agentapi.Ensure) (all []service.CertificateStatus, err error) {
	for _, want := range request.Spec.Certificates {
		if pem, issued := request.Issued[want.Path]; issued {
			certificate := a.r.w.store.certificates[string(pem)]
			certificate.Path = want.Path
			all = append(all, certificate)
			continue
		}
		i := slices.IndexFunc(u.certificates, func(c service.CertificateStatus) bool { return c.Path == want.Path && c.Problem == "" })
		if i < 0 {
			return nil, fmt.Errorf("no certificate was issued for %s", want.Path)
		}
		all = append(all, u.certificates[i])
	}
	return all, nil
}

func (a agent) Restart(_ context.Context, name service.Name) error {
	return a.change(action{verb: restart, service: name}, func() error {
		u := a.h.unit(name)
		if u == nil {
			return errNotInstalled
		}
		a.h.start(u)
		return nil
	})
}

func (a agent) Await(_ context.Context, request agentapi.Await) error {
	return a.call(func() error {
		w, u := a.r.w, a.h.unit(request.Service)
		if u == nil {
			return errNotInstalled
		}
		deadline, exits, boots, passingSince := w.now.Add(request.Timeout), u.exits, a.h.boots, w.now
		for seenExits := exits; ; a.r.sleep(tick) {
			if err := a.r.c.enter(a.h); err != nil || a.h.boots != boots {
				return errors.Join(err, errNotConnected)
			}
			// The agent goes on watching while the controller is frozen, and so misses no exit.
			if u.exits != seenExits {
				seenExits, passingSince = u.exits, w.now
			}
			switch {
			case u.exits-exits >= exitLimit:
				return &service.Failure{Service: request.Service, Reason: "keeps exiting"}
			case u.state == service.Stopped || a.h.unit(request.Service) != u:
				return errors.New("it was stopped on the node while it was awaited")
			case u.healthy || request.Alive && u.alive():
				if w.now.Sub(passingSince) >= request.Hold {
					return nil
				}
			case w.now.After(deadline):
				return &service.Failure{Service: request.Service, Reason: "is not ready in time"}
			default:
				passingSince = w.now
			}
		}
	})
}

func (a agent) Confirm(_ context.Context, name service.Name, restartHash string) error {
	return a.change(action{verb: confirm, service: name}, func() error {
		u := a.h.unit(name)
		if u == nil || u.hashes.Restart != restartHash {
			return errors.New("it was changed or removed before it could be confirmed")
		}
		a.r.checkProof(a.h, u)
		u.proven, u.provenHash, u.provenSpec, u.provenFlaw = u.spec.Generation, restartHash, u.spec, flawOf(u.spec.ExtraArgs)
		return nil
	})
}

func (a agent) Remove(_ context.Context, name service.Name) error {
	return a.change(action{verb: uninstall, service: name}, func() error {
		a.h.units = slices.DeleteFunc(a.h.units, func(u *unit) bool { return u.spec.Name == name })
		return nil
	})
}

func (a agent) SetAsideEtcdData(context.Context, string) error { return a.dropData(setDataAside) }

func (a agent) DeleteEtcdData(context.Context, string) error { return a.dropData(deleteData) }

// Restore is never planned, since no simulated operator asks for one.
func (a agent) Restore(context.Context, agentapi.Restore) error { return errors.ErrUnsupported }

func (a agent) dropData(how verb) error {
	return a.change(action{verb: how, service: service.Etcd}, func() error {
		if a.h.unit(service.Etcd) != nil {
			return errors.New("the data stays where it is while etcd is installed")
		}
		a.r.checkDataIsSpare(a.h, how)
		a.h.data = nil
		return nil
	})
}

func (a agent) Reset(context.Context) error {
	err := a.change(action{verb: reset}, func() error {
		a.r.checkDataIsSpare(a.h, reset)
		a.h.erase()
		return nil
	})
	if errors.Is(err, errUnclaimed) {
		return nil
	}
	return err
}

// Fetch implements plan.Programs.
func (r *run) Fetch(_ context.Context, _ slipway.Artifacts, program release.Program) (string, error) {
	r.sleep(r.w.between(0, 200*time.Millisecond))
	return service.Digest([]byte(program.String()))[:12], nil
}

// Deliver implements plan.Programs.
func (r *run) Deliver(_ context.Context, order delivery.Order, _ func(string)) error {
	for _, p := range order.Programs {
		if err := r.push(r.w.host(order.Address), p.Path()); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) push(h *host, path string) error {
	return agent{r, h}.change(action{verb: push}, func() error {
		if i, found := slices.BinarySearch(h.programs, path); !found {
			h.programs = slices.Insert(h.programs, i, path)
		}
		return nil
	})
}
