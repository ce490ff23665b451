package cli

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/bundle"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/version"
)

func (a *app) bundle() *cobra.Command {
	return group("bundle", "Carry the nodes' programs to a control host without internet access",
		a.bundleCreate(), a.bundleShow(), a.bundleImport(), a.bundleList(), a.bundleRemove())
}

func (a *app) bundleShelf(cfg config.Config) bundle.Shelf {
	return bundle.Shelf{CacheDir: artifactsDir(cfg), Waiting: func() { a.line(markWaiting, "waiting for another import or removal to end") }}
}

// makeStateDir keeps a command that comes before the store's first use from leaving the folder open to others.
func makeStateDir(cfg config.Config) error { return adviseOnStateDir(os.MkdirAll(cfg.StateDir, 0o700)) }

func adviseOnStateDir(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run as the owner of the state folder, or choose another with --state-dir", err)
	}
	return err
}

// withBundle opens a file or standard input, as far as its manifest.
func (a *app) withBundle(ctx context.Context, path string, run func(*bundle.Reader) error) error {
	var from io.Reader
	if path == standardStream {
		if _, ok := terminal(a.stdin); ok {
			return errors.New("standard input is a terminal; name a file, or use a pipe")
		}
		from = a.stdin
	} else {
		file, err := a.files.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		from = file
	}
	b, err := bundle.Open(ctx, from)
	if err != nil {
		return err
	}
	defer b.Close()
	return run(b)
}

func bundleName(path string) string {
	if path == standardStream {
		return "standard input"
	}
	return path
}

// digestFlag takes a SHA-256 as people paste it: alone, after "sha256:", or as a line of sha256sum.
type digestFlag string

func (d *digestFlag) String() string { return string(*d) }
func (d *digestFlag) Type() string   { return "HEX" }

func (d *digestFlag) Set(text string) error {
	words := append(strings.Fields(strings.ToLower(strings.TrimPrefix(text, "\ufeff"))), "")
	digest := strings.TrimPrefix(words[0], "sha256:")
	if raw, err := hex.DecodeString(digest); err != nil || len(raw) != 32 {
		return errors.New("give the 64 hex digits that `ckecli bundle create` printed")
	}
	*d = digestFlag(digest)
	return nil
}

func (a *app) bundleImport() *cobra.Command {
	c := &cobra.Command{
		Use: "import BUNDLE|-", Short: "Verify a bundle, and keep its programs in the state folder", Args: arguments(1, 1),
		Long: `Verify a bundle, and keep its programs in the state folder, where every command and a running daemon find them.

Run it as the controller's user, with the same state folder. The programs stay until "ckecli bundle remove".`,
		Example: "  ckecli bundle import --sha256 \"$(cat k8s.bundle.sha256)\" k8s.bundle",
	}
	var digest digestFlag
	c.Flags().Var(&digest, "sha256", "refuse the file unless it has this SHA-256")
	c.RunE = func(c *cobra.Command, args []string) error {
		cfg, err := a.loadConfig()
		if err != nil {
			return err
		}
		err = a.withBundle(c.Context(), args[0], func(b *bundle.Reader) error { return a.importBundle(c.Context(), cfg, b, string(digest)) })
		if err != nil {
			return fmt.Errorf("cannot import %s: %w", bundleName(args[0]), err)
		}
		return nil
	}
	return c
}

func (a *app) importBundle(ctx context.Context, cfg config.Config, b *bundle.Reader, digest string) error {
	if err := makeStateDir(cfg); err != nil {
		return err
	}
	out, err := a.bundleShelf(cfg).Import(ctx, b, digest, func(e bundle.Entry) { a.setLive("importing " + e.String()) })
	a.setLive("")
	switch contents := bundleContents(b.Manifest); {
	case err != nil:
		return adviseOnStateDir(err)
	case out.Repaired > 0:
		a.line(markDone, "repaired %s in %s: %s", count(out.Repaired, "file"), out.Dir, contents)
	case out.Again:
		a.line(markDone, "it is imported already, and intact in %s: %s", out.Dir, contents)
	default:
		a.line(markDone, "imported into %s: %s", out.Dir, contents)
	}
	if digest == "" {
		a.line(markWarning, "without --sha256, only damage was looked for; check that its maker saw the SHA-256 %s", out.SHA256)
	}
	if b.Manifest.Slipway != version.Version {
		a.line(markWarning, "Slipway %s made it, and this is %s, which takes no other version's cke-node and may choose other versions of the programs",
			b.Manifest.Slipway, version.Version)
	}
	return nil
}
