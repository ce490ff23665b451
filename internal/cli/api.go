package cli

import (
	"context"
	"time"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/server"
)

// withAPI runs a command's work on the cluster's API.
func (s *session) withAPI(ctx context.Context, run func(*kube.Client, *state.State) error) error {
	return s.withAPIAs(ctx, "", 0, run)
}

// withAPIAs is withAPI with the user's name and the lifetime of the certificate, if they are not zero.
func (s *session) withAPIAs(ctx context.Context, user string, lifetime time.Duration, run func(*kube.Client, *state.State) error) error {
	st, err := s.readCluster(ctx)
	if err != nil {
		return err
	}
	var authority *pki.Authority
	if st.Trust.Exists() {
		if authority, err = pki.OpenExisting(ctx, s.store, s.config.KeyFile); err != nil {
			return err
		}
	}
	client, done, err := server.Reach(ctx, s.serverOptions(authority).As(user, lifetime), st)
	if err != nil {
		return err
	}
	defer done()
	return run(client, st)
}
