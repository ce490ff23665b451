package agent

import (
	"context"

	"github.com/slipway-k8s/slipway/internal/service"
)

// stop leaves the unit enabled, so that it is back after a boot.
func (a *agent) stop(ctx context.Context, name service.Name) error {
	return a.withService(ctx, name, func() error {
		err := a.fence.change(ctx, func() error {
			if !a.exists(recordPath(name)) {
				return nil
			}
			return a.systemd.stop(ctx, name.Unit())
		})
		if err == nil {
			_, err = a.awaitJob(ctx, name)
		}
		return err
	})
}

// reboot goes through systemctl, and so through logind, where a kubelet may ask for time to end its pods.
func (a *agent) reboot(ctx context.Context, bootID string) error {
	return a.fence.change(ctx, func() error {
		if a.host().BootID != bootID {
			return nil
		}
		_, err := a.run(ctx, "systemctl", "reboot")
		return err
	})
}
