package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/store"
)

func artifactsDir(cfg config.Config) string { return filepath.Join(cfg.StateDir, "artifacts") }

// artifactCache opens the key file only if a mirror needs a stored login.
func (s *session) artifactCache() *artifact.Cache {
	return artifact.NewCache(artifactsDir(s.config), func(ctx context.Context, name service.Secret) ([]byte, error) {
		authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
		var secret []byte
		if err == nil {
			secret, err = authority.Secret(ctx, name)
		}
		if credential, _ := name.Credential(); errors.Is(err, store.ErrNotFound) {
			return nil, fmt.Errorf("it is not stored; run `ckecli credential set %s --username USER`", credential)
		}
		return secret, err
	})
}

// agentFrom takes a cke-node that is not installed from the artifacts.
func (s *session) agentFrom(from slipway.Artifacts) fleet.AgentFinder {
	cache := s.artifactCache()
	return func(ctx context.Context, arch string) (artifact.Agent, error) {
		return cache.NodeAgent(ctx, delivery.Source(from), arch)
	}
}

// storedAgent is agentFrom for the stored cluster, which it reads only if it must.
func (s *session) storedAgent(ctx context.Context) fleet.AgentFinder {
	finder := sync.OnceValue(func() fleet.AgentFinder {
		if st, err := s.store.ReadState(ctx); err == nil && st.Cluster != nil {
			return s.agentFrom(st.Cluster.Artifacts)
		}
		return s.agentFrom(slipway.Artifacts{}) // That leaves the imported bundles.
	})
	return func(ctx context.Context, arch string) (artifact.Agent, error) {
		if installed, err := artifact.NodeAgent(arch); err == nil && !installed.Dynamic {
			return installed, nil
		}
		return finder()(ctx, arch)
	}
}
