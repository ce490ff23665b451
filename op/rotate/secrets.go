package rotate

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// Check refuses a rotation that could never end in this cluster.
func Check(c *slipway.Cluster, name state.KeyKind) error {
	_, overridden := apiServerFlag(c, "--encryption-provider-config")
	switch {
	case c.ManagementState == slipway.Unmanaged || c.ManagementState == slipway.Removed:
		return fmt.Errorf("the cluster's management_state is %s; make it Managed first", c.ManagementState)
	case name == state.KindEncryptionKey && overridden:
		return errors.New("extra_args give the API servers another --encryption-provider-config, so Slipway's key encrypts nothing; rotate the keys of that file yourself")
	case name == state.KindServiceAccountKey && otherTokenSigner(c) != "":
		return fmt.Errorf("extra_args give the API servers %s, so Slipway's key does not sign pods' tokens; rotate that signer yourself", otherTokenSigner(c))
	}
	return nil
}

// apiServerFlag returns the value that extra_args give to a flag.
func apiServerFlag(c *slipway.Cluster, flag string) (value string, given bool) {
	args := c.Options.APIServer.Args()
	for i, arg := range args {
		if rest, found := strings.CutPrefix(arg, flag+"="); found {
			value, given = rest, true
		} else if arg == flag && i+1 < len(args) {
			value, given = args[i+1], true
		}
	}
	return value, given
}

func secretsFolder(c *slipway.Cluster) string {
	prefix, given := apiServerFlag(c, "--etcd-prefix")
	if !given {
		prefix = "registry"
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
			if err != nil {
				return err
			} else if len(page) == 0 {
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
