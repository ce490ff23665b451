package server

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/upcheck"
	"github.com/slipway-k8s/slipway/internal/wait"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/upgrade"
)

const (
	upgradeCheckRetry = 15 * time.Second
	checkingSettings  = "the check of extra_args and feature gates"
)

// checkUpgrade is the whole check, for a command that waits for it.
func (l *links) checkUpgrade(ctx context.Context, v *plan.View, o Options) observed.UpgradeCheck {
	apis := upgrade.RemovedAPIs(v)(ctx, l.kube)
	settings, _ := upcheck.Arguments(ctx, upgrade.ToCheck(v), o.CacheDir, o.secrets()) // The findings say what failed.
	return observed.UpgradeCheck{Findings: append(settings, apis...)}
}

// settingsChecker checks an upgrade's settings in the background, so that no pass waits for a download.
// Removed APIs hold nothing back, so each step looks for them itself as it begins.
type settingsChecker struct {
	cacheDir string
	secrets  artifact.Secrets
	wake     func()
	running  sync.WaitGroup
	current  *settingsCheck
}

type settingsCheck struct {
	upgrade             upcheck.Upgrade
	generation, refresh int64
	stop                context.CancelFunc
	result              atomic.Pointer[observed.UpgradeCheck]
}

// follow returns what is known of the view's upgrade, and begins to find out if that is nothing.
func (c *settingsChecker) follow(ctx context.Context, v *plan.View) observed.UpgradeCheck {
	u := upgrade.ToCheck(v)
	if c.current != nil && !c.current.answers(u, v) {
		c.current.stop()
		c.current = nil
	}
	if c.current == nil {
		if !u.HasSettings() {
			return observed.UpgradeCheck{}
		}
		ctx, stop := context.WithCancel(ctx)
		begun := &settingsCheck{upgrade: u, generation: v.State.Generation, refresh: v.State.Refresh, stop: stop}
		begun.result.Store(&observed.UpgradeCheck{Pending: checkingSettings})
		c.current = begun
		c.running.Go(func() { c.run(ctx, begun) })
	}
	return *c.current.result.Load()
}

func (s *settingsCheck) answers(u upcheck.Upgrade, v *plan.View) bool {
	if s.generation != v.State.Generation || s.upgrade.From != u.From || !slices.Equal(s.upgrade.Walk, u.Walk) {
		return false
	}
	// A program that was missing may be there by now, and a new pin is the sign of that.
	incomplete := slices.ContainsFunc(s.result.Load().Findings, func(f slipway.UpgradeFinding) bool { return f.Kind == slipway.FindingUnchecked })
	return !incomplete || s.refresh == v.State.Refresh && len(s.upgrade.Pins) == len(u.Pins)
}

func (c *settingsChecker) run(ctx context.Context, s *settingsCheck) {
	for {
		findings, err := upcheck.Arguments(ctx, s.upgrade, c.cacheDir, c.secrets)
		result := observed.UpgradeCheck{Findings: findings}
		if err != nil {
			result.Pending = checkingSettings + ": " + err.Error()
		}
		s.result.Store(&result)
		c.wake()
		if err == nil || wait.Sleep(ctx, upgradeCheckRetry) != nil {
			return
		}
	}
}
