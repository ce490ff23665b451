package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/backup"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

func (a *app) backupKey() *cobra.Command {
	return &cobra.Command{
		Use: "key FILE|-", Short: "With Vault, write the key that seals the backups, to keep apart from them", Args: arguments(1, 1),
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			key, err := s.vaultBackupKey(ctx)
			if err != nil {
				return err
			}
			out, name, err := s.createNew(args[0])
			if err != nil {
				return err
			}
			defer out.Discard()
			if _, err := io.WriteString(out, pki.KeyFileText(key)); err != nil {
				return err
			}
			if err := out.Commit(); err != nil {
				return err
			}
			s.line(markDone, "wrote the key to %s; whoever has it and a backup is an administrator of the cluster", name)
			return nil
		}),
	}
}

func keyFlag(c *cobra.Command) *string {
	return c.Flags().String("key", "", "the key `file` that sealed the backup (default: that of this store)")
}

// keyOfBackup returns the key that sealed a backup: keyFile, or if that is empty the key of this store.
func (a *app) keyOfBackup(ctx context.Context, m backup.Manifest, keyFile string) (key storefile.Key, err error) {
	remedy := "name the key file of the cluster " + oneLine(m.Cluster) + " with --key"
	if m.Vault {
		remedy = "name the file that `ckecli backup key` wrote with --key"
	}
	if keyFile == "" {
		// Only a store with a Vault holds the key itself. If it cannot be asked, the remedy below is the same.
		if m.Vault && a.withStore(ctx, func(s *session) (err error) { key, err = s.vaultBackupKey(ctx); return err }) == nil && key.Fingerprint == m.KeyFingerprint {
			return key, nil
		}
		cfg, err := a.loadConfig()
		if err != nil {
			return key, err
		}
		keyFile = cfg.KeyFile
	}
	if key, err = pki.ReadCopyKey(keyFile); err != nil {
		return key, fmt.Errorf("there is no key to open it (%w); %s", err, remedy)
	} else if key.Fingerprint != m.KeyFingerprint {
		return key, fmt.Errorf("%w than %s; %s", backup.ErrWrongKey, keyFile, remedy)
	}
	return key, nil
}

func (s *session) vaultBackupKey(ctx context.Context) (storefile.Key, error) {
	authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return storefile.Key{}, err
	}
	if err != nil || !authority.InVault(ctx) {
		return storefile.Key{}, fmt.Errorf("this store has no Vault, so its key file seals the backups; keep a copy of %s", s.config.KeyFile)
	}
	return authority.BackupKey(ctx)
}
