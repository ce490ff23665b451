package rotate

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/controlplane"
	"github.com/slipway-k8s/slipway/op/plan"
)

func secretsFolder(c *slipway.Cluster) string {
	prefix := "registry"
	if given := controlplane.FlagValues(c, "--etcd-prefix"); len(given) > 0 {
		prefix = given[len(given)-1]
	}
	return path.Join("/", prefix, "secrets") + "/"
}

func pendingEncryption(v *plan.View) string {
	if v.State.Trust.EncryptionPending() {
		return "the API servers to get the keys for Secrets"
	}
	return ""
}

// rewriteSecrets goes through all Secrets once the new key encrypts, and again just before the old one goes,
// since a restore may have come between. What is written behind its back is under the new key anyway.
func rewriteSecrets(r rotation) []plan.Step {
	if r.Stage != state.StageSwitching && r.Stage != state.StageWaiting {
		return nil
	}
	folder, stillWanted := secretsFolder(r.Cluster), plan.StillWanted(r.View)
	return []plan.Step{{Name: "rewrite-secrets", OwnDeadline: true, Run: func(ctx context.Context, w plan.World) error {
		progress, resumable := state.RotationProgress{}, r.Stage == state.StageSwitching
		if resumable {
			progress = r.Progress
		}
		for {
			page, err := r.rewritePage(ctx, w, folder, progress.LastSecret)
			switch {
			case err != nil:
				return err
			case len(page) == 0 && progress.Secrets == 0:
				return confirmNoSecrets(ctx, w, folder)
			case len(page) == 0:
				w.Note(fmt.Sprintf("Secrets under the new key: %d", progress.Secrets))
				return nil
			}
			progress.Secrets, progress.LastSecret = progress.Secrets+len(page), page[len(page)-1].Name
			if err = stillWanted.Run(ctx, w); err == nil && resumable {
				err = r.note(ctx, w, progress)
			}
			if err != nil {
				return err
			}
		}
	}}}
}

// confirmNoSecrets asks the API, since an empty folder may only mean that Secrets are kept elsewhere.
func confirmNoSecrets(ctx context.Context, w plan.World, folder string) error {
	name, err := w.Rotation.Holders.AnySecret(ctx)
	if err != nil || name == "" {
		return err
	}
	return fmt.Errorf("the API has the Secret %s, but etcd has none under %s, so the old key may still be needed; "+
		"if the API servers keep Secrets elsewhere, run `ckecli rotate cancel encryption-key`", name, folder)
}

// rewritePage returns the next Secrets once etcd itself shows all of them under the new key.
func (r rotation) rewritePage(ctx context.Context, w plan.World, folder, after string) ([]observed.StoredSecret, error) {
	var rewritten []string
	for {
		page, err := w.Rotation.Storage.StoredSecrets(ctx, folder, after)
		if err != nil {
			return nil, err
		}
		var stale []string
		for _, secret := range page {
			if secret.Under(r.EncryptionKey) {
				continue
			} else if slices.Contains(rewritten, secret.Name) {
				return nil, fmt.Errorf("the Secret %s is not under the new key even after it was rewritten; "+
					"if no other program writes to etcd, change or delete that Secret", secret.Name)
			}
			stale = append(stale, secret.Name)
		}
		if len(stale) == 0 {
			return page, nil
		}
		if err := w.Rotation.Holders.RewriteSecrets(ctx, stale); err != nil {
			return nil, err
		}
		rewritten = append(rewritten, stale...)
	}
}
