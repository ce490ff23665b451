package agent

import (
	"context"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

func (a *agent) remove(ctx context.Context, name service.Name) error {
	return a.withService(ctx, name, func() error {
		r, err := a.record(name)
		if err != nil || r == nil {
			return err
		}
		if err := a.stopForGood(ctx, r); err != nil {
			return err
		}
		if r.RunsPods {
			if err := a.endPods(ctx); err != nil {
				return err
			}
		}
		return a.uninstall(ctx, r)
	})
}

// stopForGood disables services and stops them side by side.
func (a *agent) stopForGood(ctx context.Context, records ...*record) error {
	err := a.fence.change(ctx, func() error {
		for _, r := range records {
			if err := a.delete(unitfile.WantsPath(r.Name)); err != nil {
				return err
			}
			u, err := a.unit(ctx, r.Name)
			if err == nil && (u.state() != service.Stopped || u.Busy) {
				err = a.systemd.stop(ctx, r.Name.Unit())
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	for _, r := range records {
		if err == nil {
			_, err = a.awaitJob(ctx, r.Name)
		}
	}
	return err
}

// uninstall deletes stopped services. Each record goes after its files, so that a repeat finds what is left.
func (a *agent) uninstall(ctx context.Context, records ...*record) error {
	for _, r := range records {
		err := a.fence.change(ctx, func() error {
			if len(r.CleanupArgs) > 0 && len(r.Programs) > 0 {
				// kube-proxy's fails wherever one of its modes is missing from the kernel.
				if _, err := a.run(ctx, a.at(r.Programs[0].Path()), r.CleanupArgs...); err != nil {
					a.log.Warn("a clean-up failed", "service", r.Name, "error", err)
				}
			}
			_ = a.systemd.resetFailed(ctx, r.Name.Unit()) // It fails for a unit that systemd has forgotten already.
			return a.locked(ctx, sharedLock, exclusive, func() error {
				for _, certificate := range r.Certificates {
					if err := a.delete(pendingKeyPath(certificate)); err != nil {
						return err
					}
				}
				return a.sweep(r, true)
			})
		})
		if err != nil {
			return err
		}
	}
	if len(records) == 0 {
		return nil
	}
	return a.fence.change(ctx, func() error { return a.systemd.reload(ctx) })
}
