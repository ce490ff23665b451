package plan

import (
	"context"
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// Rotation is what a rotation touches.
type Rotation struct {
	Keys    RotatedKeys
	Holders KeyHolders
	Storage SecretStorage
}

// RotatedKeys takes the cluster's keys through a rotation. A call for a rotation that has left that stage does nothing.
type RotatedKeys interface {
	// AdvanceRotation begins the next stage.
	AdvanceRotation(ctx context.Context, kind state.KeyKind, from state.Stage) error
	// NoteRotation records how far a stage has come.
	NoteRotation(ctx context.Context, kind state.KeyKind, at state.Stage, progress state.RotationProgress) error
}

// KeyHolders are the objects and pods that depend on the cluster's keys.
type KeyHolders interface {
	// Now reads the clock by which pods are dated.
	Now(ctx context.Context) (time.Time, error)
	// PublishCAs waits until pods are told to trust the new CAs and, if retired is set, no longer the old ones.
	PublishCAs(ctx context.Context, cas map[service.CA]state.Succession, retired bool) error
	// AnySecret names one Secret that the API has, or is empty if it has none.
	AnySecret(ctx context.Context) (string, error)
	// RewriteSecrets has the Secrets, named namespace/name, stored under the key that encrypts now.
	RewriteSecrets(ctx context.Context, names []string) error
	// RenewTokenSecrets gives a new token to each service account's Secret whose own is verified by the old PEM certificates.
	RenewTokenSecrets(ctx context.Context, old string) (renewed int, err error)
	// RestartPods evicts those that were made no later than until, or fails with an *eviction.Blocked.
	// It spares those that nothing would make again.
	RestartPods(ctx context.Context, until time.Time) (spared []string, err error)
}

// SecretStorage shows how etcd holds Secrets.
type SecretStorage interface {
	// StoredSecrets lists a page of those under folder whose names come after the given one. At the end it is empty.
	StoredSecrets(ctx context.Context, folder, after string) ([]observed.StoredSecret, error)
}

// RenewTokenSecrets replaces the tokens in Secrets that one of the old PEM certificates verifies.
func RenewTokenSecrets(old string) Step {
	return Step{Name: "renew-token-secrets", Run: func(ctx context.Context, w World) error {
		renewed, err := w.Rotation.Holders.RenewTokenSecrets(ctx, old)
		if renewed > 0 {
			w.Note(fmt.Sprintf("Secrets with a new token: %d", renewed))
		}
		return err
	}}
}
