package daemon

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/slipway-k8s/slipway/internal/cli/logging"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/server"
)

type flags struct {
	config, stateDir, http string
	pprof                  string
	interval, sessionTTL   time.Duration
	sessionTTLGiven        bool
	stuckAfter             time.Duration
	tidyInterval           time.Duration
	maxConcurrentUpdates   int
	debugSabakan           bool
	log                    logging.Flags
}

func (f *flags) register(set *pflag.FlagSet) {
	set.StringVar(&f.config, "config", "", "the `file` that says where the store is, and how to serve (default $CKE_CONFIG, or "+config.DefaultPath+" if it exists)")
	set.StringVar(&f.stateDir, "state-dir", "", "the `folder` of the embedded store, its key and caches (default $CKE_STATE_DIR, or /var/lib/cke for root)")
	set.StringVar(&f.http, "http", "0.0.0.0:10180", "the `address` of /version, /health, /metrics and the dashboard")
	set.StringVar(&f.pprof, "pprof", "", "a loopback `address` at which to serve Go's profiles under /debug/pprof/ (default none)")
	set.DurationVar(&f.interval, "interval", time.Minute, "the longest pause between passes; a change starts one at once")
	set.DurationVar(&f.sessionTTL, "session-ttl", time.Minute, "how long a dead leader holds the others up, with an external etcd; it overrides leader-election.lease-duration")
	set.DurationVar(&f.stuckAfter, "stuck-after", server.DefaultStuckAfter, "how late the loop may be before /health fails and systemd's watchdog is left to end the daemon")
	set.IntVar(&f.maxConcurrentUpdates, "max-concurrent-updates", 10, "the most workers that a rollout changes at once")
	set.DurationVar(&f.tidyInterval, "certs-gc-interval", time.Hour, "how often Vault is asked to drop expired certificates; the built-in CAs keep none")
	set.BoolVar(&f.debugSabakan, "debug-sabakan", false, "only generate the cluster file and queue repairs from the inventory, every 5 s, with no election and no HTTP")
	f.log.Register(set)
}

// election puts --session-ttl and the config file's timings together.
func (f *flags) election(e config.Election) (config.Election, error) {
	if f.sessionTTLGiven || e.LeaseDuration == 0 {
		e.LeaseDuration = f.sessionTTL
	}
	return e, e.Check()
}

func (f *flags) check() error {
	switch {
	case f.pprof != "" && !isLoopback(f.pprof):
		return fmt.Errorf("--pprof must be a loopback address such as 127.0.0.1:6060, not %q: profiles are served without a login", f.pprof)
	case f.interval <= 0:
		return fmt.Errorf("--interval must be positive, not %s", f.interval)
	case f.tidyInterval <= 0:
		return fmt.Errorf("--certs-gc-interval must be positive, not %s", f.tidyInterval)
	case f.sessionTTL < time.Second:
		return fmt.Errorf("--session-ttl must be at least 1s, not %s", f.sessionTTL)
	case f.stuckAfter <= 0:
		return fmt.Errorf("--stuck-after must be positive, not %s", f.stuckAfter)
	case f.maxConcurrentUpdates < 1:
		return fmt.Errorf("--max-concurrent-updates must be at least 1, not %d", f.maxConcurrentUpdates)
	}
	return nil
}
