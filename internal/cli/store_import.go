package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// staleAfter is the age at which a move's file counts as a backup.
const staleAfter = 24 * time.Hour

func (a *app) storeImport() *cobra.Command {
	c := &cobra.Command{
		Use: "import FILE|-", Short: "Fill an unused or retired store from an export", Args: arguments(1, 1),
		Example: "  ckecli store import cke.store\n  ckecli --config external.yml store import cke.store",
	}
	minEpoch := minEpochFlag(c)
	replace := c.Flags().Bool("replace", false, "delete the content of a retired store even if its cluster ID is not the export's")
	c.RunE = func(c *cobra.Command, args []string) error {
		ctx := c.Context()
		from, err := a.readExport(args[0])
		if err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
		return a.withMover(ctx, func(m *store.Mover, cfg config.Config) error {
			options := store.ImportOptions{MinEpoch: *minEpoch, Replace: *replace, Accepted: func() error { return placeKey(cfg.KeyFile, from.Key) }}
			// A backup may be older than the cluster, and a controller would roll back the difference.
			options.Pause = !from.Retired || time.Since(from.Time) > staleAfter
			if err := m.Import(ctx, from, options); err != nil {
				return err
			}
			a.line(markDone, "imported %s into %s, from %s as of %s", count(len(from.Entries), "key"), m, from.Source, from.Time.Format(time.RFC3339))
			if options.Pause {
				why := "the source was not retired and"
				if from.Retired {
					why = "the export is over a day old and the cluster"
				}
				a.line(markWarning, "%s may have moved on, so this store is paused: "+
					"stop other stores' controllers, store the current cluster file, read `ckecli plan`, and run `ckecli resume`", why)
			}
			return a.adviseKey(ctx, cfg, from.KeyFile)
		})
	}
	return c
}

func (a *app) readExport(path string) (*storefile.Copy, error) {
	from, name := a.stdin, "standard input"
	if path != standardStream {
		file, err := a.files.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		from, name = file, path
	}
	exported, err := storefile.Read(from)
	if err != nil {
		return nil, fmt.Errorf("cannot import %s: %w", name, err)
	}
	return exported, nil
}

// placeKey writes the key file that came with an export, if one did. It never replaces another.
func placeKey(path string, key []byte) error {
	if key == nil {
		return nil
	}
	present, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		return atomicfile.Write(path, key, 0o600)
	case err == nil && !bytes.Equal(bytes.TrimSpace(present), bytes.TrimSpace(key)):
		return fmt.Errorf("%s is not the key of the incoming store, so nothing was changed; move it aside, or set key-file in config.yml", path)
	}
	return err
}

// adviseKey says what to copy, if the key file here does not open the imported store.
func (a *app) adviseKey(ctx context.Context, cfg config.Config, original string) error {
	s, err := store.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	if _, err := pki.OpenExisting(ctx, s, cfg.KeyFile); err != nil && !errors.Is(err, store.ErrNotFound) {
		a.line(markWarning, "no controller can run yet: %v (the source had it at %s)", err, original)
	}
	return nil
}
