package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

func (a *agent) ensure(ctx context.Context, request agentapi.Ensure) error {
	name := request.Spec.Name
	return a.withService(ctx, name, func() (err error) {
		if request.Proven {
			if request.Spec, err = a.provenSpec(request.Spec); err != nil {
				return err
			}
		}
		generated, err := unitfile.Render(request.Spec)
		if err != nil {
			return err
		}
		var started bool
		err = a.fence.change(ctx, func() error {
			u, err := a.install(ctx, request, generated)
			if err != nil || u.up() && !request.Restart {
				return err
			}
			started = true
			a.observer.expect(name)
			if u.state() == service.Stopped {
				return a.systemd.start(ctx, name.Unit())
			}
			return a.systemd.restart(ctx, name.Unit())
		})
		if err != nil || !started {
			return err
		}
		return a.awaitStart(ctx, name)
	})
}

func (a *agent) restart(ctx context.Context, name service.Name) error {
	return a.withService(ctx, name, func() error {
		err := a.fence.change(ctx, func() error {
			if !a.exists(recordPath(name)) {
				return fmt.Errorf("%s is not installed", name.Unit())
			}
			a.observer.expect(name)
			return a.systemd.restart(ctx, name.Unit())
		})
		if err != nil {
			return err
		}
		return a.awaitStart(ctx, name)
	})
}

// install makes all of a service but its process as the request says, and returns its unit as it is then.
func (m *machine) install(ctx context.Context, request agentapi.Ensure, generated []service.File) (unit, error) {
	name := request.Spec.Name
	account, err := m.account(ctx, request.Spec.User)
	if err != nil {
		return unit{}, err
	}
	c, err := m.planChange(request, generated, account)
	if err != nil {
		return unit{}, fmt.Errorf("%s: %w", name.Unit(), err)
	}
	before, err := m.unit(ctx, name)
	if err != nil {
		return unit{}, err
	}

	r := c.record
	if r.Unfinished {
		err := m.locked(ctx, sharedLock, exclusive, func() error {
			if err := errors.Join(m.keepOriginals(request.Spec.Files), m.extendFootprint(r)); err != nil {
				return err
			}
			return m.save(r)
		})
		if err != nil {
			return unit{}, err
		}
	}
	if err := m.makeRoots(); err != nil {
		return unit{}, err
	}
	if err := m.keepSpec(request.Spec); err != nil {
		return unit{}, err
	}
	for _, step := range c.steps {
		if err := step(ctx); err != nil {
			return unit{}, err
		}
	}
	if err := m.tuneKernel(ctx, request.Spec); err != nil {
		return unit{}, err
	}
	u, err := m.loadUnit(ctx, name, c.unitChanged && before.Loaded)
	if err != nil {
		return unit{}, err
	}

	// Only a process that starts from here on is sure to have seen all of the change.
	if r.Outdates {
		r.StaleInvocation = u.Invocation
	}
	r.Unfinished, r.Outdates, r.Inodes = false, false, m.inodes(r.Programs)
	return u, m.locked(ctx, sharedLock, exclusive, func() error { return m.sweep(r, false) })
}

// loadUnit has systemd know the unit's file as it is. A new unit is loaded on demand, without the slow reload.
func (m *machine) loadUnit(ctx context.Context, name service.Name, changed bool) (unit, error) {
	if !changed {
		u, err := m.unit(ctx, name)
		if err != nil {
			return u, err
		}
		if u.Loaded {
			if behind, err := m.systemd.needsReload(ctx, name.Unit()); err != nil || !behind {
				return u, err
			}
		}
	}
	if err := m.systemd.reload(ctx); err != nil {
		return unit{}, err
	}
	u, err := m.unit(ctx, name)
	if err == nil && !u.Loaded {
		err = &service.Failure{Service: name, Reason: "was refused by systemd: see \"systemctl status " + name.Unit() + "\""}
	}
	return u, err
}

func (m *machine) inodes(programs []service.Program) map[string]uint64 {
	inodes := map[string]uint64{}
	for _, p := range programs {
		if info, err := os.Stat(m.at(p.Path())); err == nil {
			inodes[p.Path()] = stampOf(info).Inode
		}
	}
	return inodes
}

func (a *agent) confirm(ctx context.Context, name service.Name, restartHash string) error {
	return a.withService(ctx, name, func() error {
		return a.fence.change(ctx, func() error {
			r, err := a.record(name)
			if err != nil {
				return err
			}
			if r == nil || r.Hashes.Restart != restartHash {
				return fmt.Errorf("%s was changed or removed before it could be confirmed", name.Unit())
			}
			r.Proven, r.ProvenHash, r.ProvenPrograms = r.Generation, restartHash, slices.Clone(r.Programs)
			if err := a.save(r); err != nil {
				return err
			}
			if err := a.dropSpecs(name, restartHash); err != nil {
				return err
			}
			if err := a.locked(ctx, sharedLock, exclusive, a.collectPrograms); err != nil {
				a.log.Warn("old programs were not deleted", "error", err)
			}
			return nil
		})
	})
}
