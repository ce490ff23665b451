package cli

import (
	"context"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
)

// advance KIND STAGE... ends those stages of a rotation, as a controller does once the nodes have followed.
func advance(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 2)
	asLeader(ts, func(ctx context.Context, c *controller) {
		authority, err := pki.OpenExisting(ctx, c.store, filepath.Join(ts.Getenv("CKE_STATE_DIR"), "cke.key"))
		ts.Check(err)
		for _, stage := range args[1:] {
			ts.Check(authority.For(c.leadership).AdvanceRotation(ctx, state.KeyKind(args[0]), state.Stage(stage)))
		}
	})
}
