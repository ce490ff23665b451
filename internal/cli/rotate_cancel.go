package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
)

func (a *app) rotateCancel() *cobra.Command {
	c := &cobra.Command{Use: "cancel KIND", Short: "Call off a rotation that has changed nothing yet", Args: arguments(1, 1)}
	c.Long = c.Short + `.

That of encryption-key can be called off until its last step. The API servers then keep both the new key and the old ones.`
	c.Example = "  ckecli rotate cancel ca"
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		kind := state.KeyKind(args[0])
		err := pki.AmendRotations(ctx, s.store, func(trust state.Trust) (state.Trust, error) {
			r, underWay := trust.Rotations[kind]
			if !underWay {
				return trust, fmt.Errorf("no rotation of %q is under way; `ckecli plan` shows those that are", kind)
			} else if !r.MayCancel(kind) {
				return trust, fmt.Errorf("the rotation of %s has gone too far to be called off; `ckecli rotate %[1]s` follows it", kind)
			}
			return trust.WithRotation(kind, state.Rotation{Stage: state.StageOver}), nil
		})
		if err == nil {
			s.line(markDone, "the rotation of %s is called off, and the old key stays trusted", kind)
		}
		return err
	})
	return c
}
