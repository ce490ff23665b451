package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/backup"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/op/plan"
)

func (a *app) etcdRestore() *cobra.Command {
	c := &cobra.Command{
		Use: "restore FILE", Short: "Replace Kubernetes' data with that of a backup or a snapshot", Args: arguments(0, 1),
		Long: `Replace Kubernetes' data with that of a backup or a snapshot.

The file is verified before anything stops, and each control plane keeps its old data. If this machine has no store,
a backup and its key file bring that back too. If the command is cut off, run it again, or let a controller finish.`,
		Example: "  ckecli etcd restore prod.backup\n  ckecli etcd restore prod.backup --key cke.key\n  ckecli etcd restore --abort",
	}
	flags := restoreFlagsOf(c)
	keyFile := c.Flags().String("key", "", "the backup's key `file`, which is copied into place if the store is lost (default: the one in place)")
	abort := c.Flags().Bool("abort", false, "give up a restore or recovery that has yet to move any data")
	c.RunE = func(c *cobra.Command, args []string) error {
		ctx := c.Context()
		switch {
		case *abort == (len(args) == 1):
			return errors.New("give either FILE or --abort")
		case *keyFile != "" && a.calledFrom != "":
			return errors.New("--key does not go with --host, since the key file stays on control hosts; copy it there")
		case flags.timeout <= 0:
			return fmt.Errorf("--timeout must be positive, not %s", flags.timeout)
		case *abort:
			return a.withStore(ctx, func(s *session) error { return s.abortRestore(ctx) })
		}
		cfg, err := a.loadConfig()
		if err != nil {
			return err
		}
		work, err := newWorkDir(cfg)
		if err != nil {
			return err
		}
		defer work.remove()
		file, err := a.readRestoreFile(ctx, args[0], *keyFile, work)
		if err != nil {
			return fmt.Errorf("cannot restore from %s: %w; nothing was changed", args[0], err)
		}
		if err := a.importLostStore(ctx, cfg, &file); err != nil {
			return err
		}
		return a.withStoreAt(ctx, cfg, func(s *session) error { return s.restoreFrom(ctx, file, work, *flags) })
	}
	return c
}

// restoreFile is a file that has been verified.
type restoreFile struct {
	restoreSource
	// backup and key are set for a backup.
	backup *backup.Contents
	key    storefile.Key
}

// readRestoreFile works on a copy, so that what was verified is what is used.
func (a *app) readRestoreFile(ctx context.Context, path, keyFile string, work workDir) (f restoreFile, err error) {
	opened, err := a.files.Open(path)
	if err != nil {
		return f, err
	}
	defer func() { _ = opened.Close() }()
	a.setLive("verifying " + path)
	defer a.setLive("")
	content := bufio.NewReader(opened)
	f.database, f.name = work.path("snapshot"), "the snapshot "+oneLine(filepath.Base(path))
	if start, _ := content.Peek(len(backup.Signature)); string(start) != backup.Signature {
		if err := copyTo(f.database, content); err != nil {
			return f, err
		}
		f.Info, err = snapshot.Verify(ctx, f.database)
		f.digest = f.SHA256
		return f, err
	}

	var head bytes.Buffer
	manifest, err := backup.ReadManifest(io.TeeReader(content, &head))
	if err != nil {
		return f, err
	}
	if f.key, err = a.keyOfBackup(ctx, manifest, keyFile); err != nil {
		return f, err
	}
	if f.backup, err = backup.Unpack(ctx, io.MultiReader(&head, content), f.key, f.database); err != nil {
		return f, err
	}
	f.Info, f.digest, f.name = f.backup.Snapshot, f.backup.Snapshot.SHA256, "the backup of "+f.backup.Time.UTC().Format(time.RFC3339)
	var then state.State
	for _, e := range f.backup.Store.Entries {
		if strings.HasPrefix(string(e.Key), state.Prefix) {
			if err := then.Apply(state.Change{Key: string(e.Key), Value: e.Value}); err != nil {
				return f, err
			}
		}
	}
	f.kubernetes, f.tokenSigners = plan.Newest(&then).Versions.Kubernetes, then.Trust.ServiceAccountCertificate
	return f, nil
}

// importLostStore fills a store that holds no cluster from a backup. It is paused until the restore has been recorded.
func (a *app) importLostStore(ctx context.Context, cfg config.Config, f *restoreFile) error {
	m, err := store.OpenMover(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }() // Every write was acknowledged before.
	if unused, err := m.Unused(ctx); err != nil || !unused {
		return err
	}
	if f.backup == nil {
		return fmt.Errorf("%s holds no cluster, and a snapshot has no store in it; use a backup, or first run `ckecli store import` or `store recover`", m)
	}
	err = m.Import(ctx, f.backup.Store, store.ImportOptions{Pause: true, Accepted: func() error {
		if f.backup.Vault {
			return nil // Its key seals nothing in the store.
		}
		return placeKey(cfg.KeyFile, []byte(pki.KeyFileText(f.key)))
	}})
	if err != nil {
		return err
	}
	f.filledStore = true
	a.line(markDone, "filled %s from %s, and paused it", m, f.name)
	a.line(markWarning, "the cluster file is the backup's too, so nodes go back to its settings; to keep later ones, stop here and run `ckecli cluster set FILE` first")
	a.warnOfMissingFiles(ctx, cfg)
	return nil
}

func (s *session) restoreFrom(ctx context.Context, f restoreFile, work workDir, flags restoreFlags) error {
	r, err := s.newRestorer(ctx, work, flags)
	if err != nil {
		return err
	}
	if err := r.vet(ctx, f.restoreSource); err != nil && f.filledStore {
		return fmt.Errorf("cannot restore from %s: %w; no node was changed, and the store stays filled and paused", f.name, err)
	} else if err != nil {
		return fmt.Errorf("cannot restore from %s: %w; nothing was changed", f.name, err)
	}
	if r.hosts, err = s.surveyEtcd(ctx, r.st); err != nil {
		return err
	}
	if r.resumes(f.digest) {
		return r.resume(ctx)
	}
	return r.begin(ctx, f.restoreSource, "")
}

func (s *session) abortRestore(ctx context.Context) error {
	var st *state.State
	err := s.store.EditEntries(ctx, func(now *state.State) ([]state.Swap, error) {
		switch st = now; {
		case st.Restore != nil:
			return []state.Swap{st.DropRestore()}, nil
		case st.Restoring() != nil:
			return nil, errors.New("the restore has begun to move data, so the old etcd must not start again; to go back, " +
				"run `ckecli etcd recover --from NODE`, with --kept for a folder that `ckecli etcd status` lists as kept")
		}
		return nil, errors.New("no restore is under way")
	}, nil)
	if err != nil {
		return err
	}
	s.line(markDone, "gave up the restore from %s; the controller starts what it has stopped", st.Restore.Source)
	if err := s.discardStaged(ctx, st); err != nil {
		s.line(markWarning, "the new data stays on %s until the next restore there: %v", st.Restore.Seed, err)
	}
	s.noteIfLeaderless(ctx)
	return nil
}

func (s *session) discardStaged(ctx context.Context, st *state.State) error {
	seed, err := findNode(st, st.Restore.Seed)
	if err != nil {
		return err
	}
	return s.visitAsLeader(ctx, st, seed, func(agent *agentclient.Client) error {
		return agent.Restore(ctx, agentapi.Restore{Action: agentapi.DiscardNewData, Revision: st.Restore.Revision, Volume: st.Bootstrap.Volume})
	})
}
