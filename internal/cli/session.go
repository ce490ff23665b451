package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/server"
)

const (
	defaultConcurrentUpdates = 10
	// leaseTTL is short, because a command is killed more often than a daemon, and holds up the next one this long.
	leaseTTL = 10 * time.Second
	// passInterval is only the fallback, for a change that wakes nobody.
	passInterval = 5 * time.Second
)

var errNoCluster = fmt.Errorf("%w: no cluster is stored; run `ckecli apply FILE`", store.ErrNotFound)

// session is a command's use of the store.
type session struct {
	*app
	config config.Config
	store  *store.Store
}

func (a *app) loadConfig() (config.Config, error) {
	cfg, err := config.LoadInstance(a.instance, a.configPath, a.stateDir)
	for _, warning := range cfg.Warnings {
		a.line(markWarning, "%s", warning)
	}
	return cfg, cmp.Or(err, a.refuseIfStrict("the config file", len(cfg.Warnings)))
}

func (a *app) withStore(ctx context.Context, run func(*session) error) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	return a.withStoreAt(ctx, cfg, run)
}

func (a *app) withStoreAt(ctx context.Context, cfg config.Config, run func(*session) error) error {
	s, err := store.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }() // Every write was acknowledged before.
	a.allowPassphrases(ctx)
	return run(&session{app: a, config: cfg, store: s})
}

// onStore makes the body of a command that needs the store from its start.
func (a *app) onStore(run func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
	return func(c *cobra.Command, args []string) error {
		return a.withStore(c.Context(), func(s *session) error { return run(c.Context(), s, args) })
	}
}

// readCluster is ReadState for a command that needs a cluster.
func (s *session) readCluster(ctx context.Context) (*state.State, error) {
	st, err := s.store.ReadState(ctx)
	if err == nil && st.Cluster == nil {
		if s.config.Embedded() {
			// A user beside root's daemon has a store of their own, and may not know it.
			return nil, fmt.Errorf("%w (the store is in %s)", errNoCluster, s.config.StateDir)
		}
		return nil, errNoCluster
	}
	return st, err
}

func (s *session) serverOptions(authority *pki.Authority) server.Options {
	return server.Options{
		Store: s.store, Authority: authority, Passphrases: s.passphrases, CacheDir: artifactsDir(s.config),
		Interval: passInterval, MaxConcurrentUpdates: defaultConcurrentUpdates, Log: s.log, StateDir: s.config.StateDir,
	}
}

// inspect looks at the cluster as if st were stored, and changes nothing.
func (s *session) inspect(ctx context.Context, st *state.State) (slipway.ClusterStatus, error) {
	return s.look(ctx, st, false)
}

// foresee is inspect with the checks before an upgrade, for which it may download programs.
func (s *session) foresee(ctx context.Context, st *state.State) (slipway.ClusterStatus, error) {
	return s.look(ctx, st, true)
}

func (s *session) look(ctx context.Context, st *state.State, checkUpgrade bool) (slipway.ClusterStatus, error) {
	authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return slipway.ClusterStatus{}, err
	}
	s.setLive("looking at the cluster")
	defer s.setLive("")
	options := s.serverOptions(authority)
	options.CheckUpgrade = checkUpgrade
	status, err := server.Inspect(ctx, options, st)
	// A look that was cut short would show every node as unknown.
	return status, cmp.Or(ctx.Err(), err)
}

func hostName() string {
	host, _ := os.Hostname()
	return cmp.Or(host, "unknown")
}

// ownLogin names the person behind sudo. It is empty if nobody knows.
func ownLogin() string {
	name := os.Getenv("SUDO_USER")
	if current, err := user.Current(); name == "" && err == nil {
		name = current.Username
	}
	return name
}

// author is user@host.
func author() string { return cmp.Or(ownLogin(), strconv.Itoa(os.Getuid())) + "@" + hostName() }

// issue returns a client's pair, and the CA of its servers. With Vault, the CAs are there before any cluster is.
func (s *session) issue(ctx context.Context, issuer, servers service.CA, who service.Identity, ttl time.Duration) (pair pki.Pair, ca []byte, err error) {
	if ca, err = s.store.CACertificate(ctx, servers); errors.Is(err, store.ErrNotFound) {
		return pair, nil, errNoKeys
	} else if err != nil {
		return pair, nil, err
	}
	authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
	if err == nil {
		pair, err = authority.Issue(ctx, issuer, who, ttl)
	}
	return pair, ca, err
}
