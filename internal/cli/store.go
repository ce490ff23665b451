package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/userfile"
)

// standardStream stands for stdin or stdout in place of a file.
const standardStream = "-"

func (a *app) storeCommands() *cobra.Command {
	return group("store", "Copy the store, move it to another etcd or machine, or recover it", a.storeExport(), a.storeImport(), a.storeRecover(), a.storeUnretire())
}

func (a *app) withMover(ctx context.Context, run func(*store.Mover, config.Config) error) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	m, err := store.OpenMover(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }() // Every write was acknowledged before.
	return run(m, cfg)
}

func (a *app) storeExport() *cobra.Command {
	c := &cobra.Command{
		Use: "export FILE|-", Short: "Write the whole store to a file; with --move-to, retire it too", Args: arguments(1, 1),
		Example: "  ckecli store export backup.store\n  ckecli store export cke.store --move-to control2",
	}
	moveTo := c.Flags().String("move-to", "", "retire this store and stop its controllers; later commands here name this `place`")
	withKey := c.Flags().Bool("with-key", false, "include the key file, so that whoever reads the export is an administrator of the cluster")
	c.RunE = func(c *cobra.Command, args []string) error {
		if c.Flags().Changed("move-to") && *moveTo == "" {
			return errors.New("--move-to needs a few words on where the store goes")
		}
		if *withKey && a.calledFrom != "" {
			return errors.New("--with-key does not go with --host, since the key file stays on control hosts; copy it straight from one to the other")
		}
		ctx := c.Context()
		out, name, err := a.createExport(args[0])
		if err != nil {
			return err
		}
		defer out.Discard()
		return a.withMover(ctx, func(m *store.Mover, cfg config.Config) error {
			e := exporter{app: a, mover: m, keyFile: cfg.KeyFile, out: out, name: name}
			if *withKey {
				if e.key, err = os.ReadFile(cfg.KeyFile); err != nil {
					return fmt.Errorf("--with-key: %w", err)
				}
			}
			if args[0] != standardStream && !a.files.Missing(args[0]) {
				if err := e.checkReplaceable(ctx, args[0]); err != nil {
					return fmt.Errorf("%s was left alone, since %w; choose another name", args[0], err)
				}
			}
			if *moveTo != "" {
				return e.move(ctx, *moveTo)
			}
			return e.write(ctx)
		})
	}
	return c
}

// streamed is a userfile.Pending that holds nothing back.
type streamed struct{ io.Writer }

func (streamed) Commit() error { return nil }
func (streamed) Discard()      {}

func (a *app) createExport(path string) (out userfile.Pending, name string, err error) {
	if path == standardStream {
		if _, ok := terminal(a.stdout); ok {
			return nil, "", errors.New("an export holds secrets, and is not for a terminal; name a file, or use a pipe")
		}
		return streamed{a.stdout}, "standard output", nil
	}
	out, err = a.files.Create(path, 0o600)
	return out, path, err
}

type exporter struct {
	*app
	mover   *store.Mover
	keyFile string
	key     []byte
	out     userfile.Pending
	name    string
	// committing means that a whole export may be in place, whatever error follows.
	committing bool
}

func (e *exporter) source() string { return e.mover.String() + " on " + hostName() }

// checkReplaceable accepts only an export that the new one supersedes.
func (e *exporter) checkReplaceable(ctx context.Context, path string) error {
	file, err := e.files.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	old, err := storefile.Read(file)
	if err != nil {
		return err
	}
	if old.Key != nil && !bytes.Equal(old.Key, e.key) {
		return errors.New("it holds a key file that the new export would not")
	}
	oldID, err := store.ClusterIDOf(old)
	if err != nil {
		return err
	}
	id, err := e.mover.ClusterID(ctx)
	if err != nil {
		return err
	}
	if oldID == "" && old.Source != e.source() || oldID != "" && oldID != id {
		return fmt.Errorf("it is an export of another cluster, or from before a reset (%s, %s)", old.Source, old.Time.Format(time.RFC3339))
	}
	return nil
}

func (e *exporter) write(ctx context.Context) error {
	exported, err := e.mover.Export(ctx)
	if err != nil {
		return err
	}
	exported.Source = e.source()
	exported.KeyFile, exported.Key = hostName()+":"+e.keyFile, e.key
	if err := storefile.Write(e.out, exported); err != nil {
		return fmt.Errorf("write the export: %w", err)
	}
	e.committing = true
	if err := e.out.Commit(); err != nil {
		return err
	}
	e.line(markDone, "exported %s of %s to %s", count(len(exported.Entries), "key"), e.mover, e.name)
	if e.key != nil {
		e.line(markWarning, "the export holds the key file: whoever reads it is an administrator of the cluster")
	} else if _, err := os.Stat(e.keyFile); err == nil {
		e.line(markWarning, "the key file %s is not in the export, and is needed with it", e.keyFile)
	}
	return nil
}

// move retires the store first, so that the export misses no write.
func (e *exporter) move(ctx context.Context, destination string) error {
	// Either would end the program between the retirement and its undo. A closed pipe now fails the write.
	unheeded := make(chan os.Signal, 1)
	signal.Notify(unheeded, syscall.SIGPIPE, syscall.SIGHUP)
	defer signal.Stop(unheeded)

	undo, err := e.mover.Retire(ctx, store.Retirement{Author: author(), Destination: destination, File: e.name})
	if err == nil {
		err = e.write(ctx)
	}
	if err != nil && e.committing {
		return fmt.Errorf("%w; %s may be complete all the same, so the store stays retired: export it again, or go back with `ckecli store unretire`", err, e.name)
	}
	if err != nil {
		if undoErr := undo(context.WithoutCancel(ctx)); undoErr != nil {
			return fmt.Errorf("%w; the store may be retired all the same: export it again, or run `ckecli store unretire`", err)
		}
		return err
	}
	e.line(markDone, "retired %s; its controllers stop, and the cluster runs on", e.mover)
	e.say("Next, run `ckecli store import` for the new store. To go back, run `ckecli store unretire` here.")
	return nil
}

func minEpochFlag(c *cobra.Command) *int64 {
	return c.Flags().Int64("min-epoch", 0, "the lowest `epoch` to set; needed only after a wrong clock (default: the milliseconds since 1970)")
}

func (a *app) storeUnretire() *cobra.Command {
	c := &cobra.Command{Use: "unretire", Short: "Put a retired store back in use, as it was when it was exported", Args: arguments(0, 0)}
	yes := c.Flags().BoolP("yes", "y", false, "do not ask")
	minEpoch := minEpochFlag(c)
	c.RunE = func(c *cobra.Command, _ []string) error {
		ctx := c.Context()
		return a.withMover(ctx, func(m *store.Mover, _ config.Config) error {
			r, err := m.Retirement(ctx)
			if err != nil {
				return err
			}
			a.line(markWarning, "this store knows nothing of what was done at %q, and its controller would roll that back; to keep it, export there and import here", r.Destination)
			if err := a.confirm(ctx, *yes, "Put this store back in use?"); err != nil {
				return err
			}
			if err := m.Unretire(ctx, *minEpoch); err != nil {
				return err
			}
			a.line(markDone, "%s is in use again; stop any controller at %q, which nodes will refuse", m, r.Destination)
			return nil
		})
	}
	return c
}
