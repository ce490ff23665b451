package pki

import (
	"context"
	"errors"
	"fmt"

	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
)

// turn is a rotation's move into its next stage. What it leaves in change and rotation is stored all at once.
type turn struct {
	*Authority
	backend  backend
	change   store.KeyChange
	rotation state.Rotation
}

// turns says what becomes of each kind of key as a stage begins. Any may be cut off and made again.
var turns = map[state.KeyKind]map[state.Stage]func(*turn, context.Context) error{
	state.KindCA: {
		state.StageTrusting:  (*turn).addCAs,
		state.StageSwitching: (*turn).useNewCAs,
		state.StageWaiting:   (*turn).setDefaultIssuers,
		state.StageRetiring:  (*turn).dropOldCAs,
	},
	state.KindServiceAccountKey: {
		state.StageTrusting:  (*turn).addTokenKey,
		state.StageSwitching: (*turn).useNewTokenKey,
		state.StageWaiting:   (*turn).keepTokenSigner,
		state.StageRetiring:  (*turn).dropOldTokenKey,
	},
	state.KindEncryptionKey: {
		state.StageTrusting: (*turn).addKeyForSecrets,
		state.StageRetiring: (*turn).retireKeysForSecrets,
		state.StageOver:     (*turn).trimVaultKeyring,
	},
}

// AmendRotations stores what amend makes of the Trust's rotations. It calls amend again if they have changed meanwhile.
func AmendRotations(ctx context.Context, s *store.Store, amend func(state.Trust) (state.Trust, error)) error {
	return untilStored(func() error {
		custody, err := s.Custody(ctx)
		if err != nil {
			return err
		}
		trust, err := amend(custody.Trust)
		if err != nil {
			return err
		}
		return s.ChangeKeys(ctx, custody, store.KeyChange{Trust: trust})
	})
}

// AdvanceRotation begins the stage after from. If the rotation is no longer at from, nothing happens.
func (a Leading) AdvanceRotation(ctx context.Context, kind state.KeyKind, from state.Stage) error {
	if turns[kind] == nil {
		return fmt.Errorf("this Slipway cannot rotate %q; use the one that began it", kind)
	}
	return a.store.WithKeysLock(ctx, func(ctx context.Context) error {
		return a.changeRotation(ctx, kind, from, func(t *turn) error {
			t.rotation.Stage = from.Next()
			if begin := turns[kind][t.rotation.Stage]; begin != nil {
				return begin(t, ctx)
			}
			return nil
		})
	})
}

// NoteRotation records how far a rotation has come, if it is still at that stage.
func (a Leading) NoteRotation(ctx context.Context, kind state.KeyKind, at state.Stage, progress state.RotationProgress) error {
	return a.changeRotation(ctx, kind, at, func(t *turn) error {
		t.rotation.Progress = progress
		return nil
	})
}

func (a Leading) changeRotation(ctx context.Context, kind state.KeyKind, at state.Stage, change func(*turn) error) error {
	return untilStored(func() error {
		b, err := a.backend(ctx)
		if err != nil || b.Trust.Rotations[kind].Stage != at {
			return err
		}
		t := &turn{Authority: a.Authority, backend: b, rotation: b.Trust.Rotations[kind], change: store.KeyChange{Trust: b.Trust, Sealed: map[string][]byte{}}}
		if err := change(t); err != nil {
			return err
		}
		t.change.Trust = t.change.Trust.WithRotation(kind, t.rotation)
		return a.leader.ChangeKeys(ctx, b.Custody, t.change)
	})
}

// stamp tells this rotation's keys from those of any other.
func (t *turn) stamp() string { return t.rotation.RequestedAt.UTC().Format("20060102-150405.000") }

// untilStored repeats a change of the keys while others come between.
func untilStored(change func() error) error {
	for {
		if err := change(); !errors.Is(err, store.ErrKeysChanged) {
			return err
		}
	}
}
