package cli

import (
	"context"
	"fmt"
	"io"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/vault"
	"github.com/slipway-k8s/slipway/internal/yamlfile"
)

const maxKeyMaterial = 128 << 10

func (a *app) vault() *cobra.Command {
	return group("vault", "Keep the cluster's keys in Vault, and add SSH and encryption keys",
		a.vaultInit(), a.vaultConfig(), a.vaultSSHKey(), a.vaultEncryptionKey())
}

func (a *app) vaultConfig() *cobra.Command {
	return &cobra.Command{
		Use: "config FILE|-", Short: "Store how to reach Vault: JSON with endpoint, ca-cert, role-id and secret-id", Args: arguments(1, 1),
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			text, err := a.readKeyMaterial(args[0])
			if err != nil {
				return err
			}
			config, err := vault.ParseConfig(text)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			return pki.UseVault(ctx, s.store, config)
		}),
	}
}

func (a *app) vaultSSHKey() *cobra.Command {
	c := &cobra.Command{
		Use: "ssh-privkey FILE|-", Short: "Store a private key that logs in to nodes", Args: arguments(1, 1),
		Example: "  ckecli vault ssh-privkey ~/.ssh/cluster\n  ckecli vault ssh-privkey --host 10.0.0.7 ~/.ssh/node7",
	}
	host := c.Flags().String("host", "", "the `address` of the one node that takes this key (default: all that have none of their own)")
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		key, err := a.readKeyMaterial(args[0])
		if err != nil {
			return err
		}
		authority, err := pki.Open(ctx, s.store, s.config.KeyFile)
		if err != nil {
			return err
		}
		address := slipway.CanonicalAddress(*host)
		if err := authority.SetNodeKey(ctx, address, key); err != nil {
			return fmt.Errorf("store %s: %w", args[0], err)
		}
		if _, err := netip.ParseAddr(address); address != "" && err != nil {
			s.line(markWarning, "keys are looked up by a node's address, and %s is none, so this key will not be used", *host)
		}
		return nil
	})
	return c
}

func (a *app) vaultEncryptionKey() *cobra.Command {
	return &cobra.Command{
		Use: "enckey", Short: "Make a new key for encrypting Secrets, and keep the earlier ones", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			authority, err := pki.Open(ctx, s.store, s.config.KeyFile)
			if err != nil {
				return err
			}
			if err := authority.AddEncryptionKey(ctx); err != nil {
				return err
			}
			if custody, err := s.store.Custody(ctx); err == nil && custody.Trust.EncryptionPending() {
				s.say("The leader restarts each API server twice: first all learn the key, then they use it. `ckecli status` shows how far it is.")
			}
			_, err = fmt.Fprintln(a.stdout, "succeeded")
			return err
		}),
	}
}

// readKeyMaterial reads a small text file, or standard input for "-", however an editor has saved it.
func (a *app) readKeyMaterial(path string) ([]byte, error) {
	source := a.stdin
	if path != "-" {
		file, err := a.files.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, maxKeyMaterial+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if len(data) > maxKeyMaterial {
		return nil, fmt.Errorf("%s is larger than %d KiB; check that it is the right file", path, maxKeyMaterial>>10)
	}
	text, problem := yamlfile.Text(data)
	if problem != nil {
		return nil, fmt.Errorf("%s is not text; keys and certificates must be PEM", path)
	}
	return text, nil
}
