package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/backup"
	"github.com/slipway-k8s/slipway/internal/etcdclient"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/userfile"
	"github.com/slipway-k8s/slipway/server"
)

func (a *app) backupCommands() *cobra.Command {
	return group("backup", "Take, list, verify and fetch backups of etcd and the store",
		a.backupNow(), a.backupList(), a.backupVerify(), a.backupGet(), a.backupKey())
}

func (a *app) backupNow() *cobra.Command {
	return &cobra.Command{
		Use: "now", Short: "Take a backup, verify it, and print where it is", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			return s.withEtcd(ctx, func(etcd *etcdclient.Client) error { return s.takeBackup(ctx, etcd) })
		}),
	}
}

func (s *session) takeBackup(ctx context.Context, etcd *etcdclient.Client) error {
	cluster, authority, err := s.clusterAndAuthority(ctx)
	if err != nil {
		return err
	}
	s.setLive("taking a backup")
	taken, removed, err := server.TakeBackup(ctx, s.serverOptions(authority), cluster, etcd)
	s.setLive("")
	if err != nil && !errors.Is(err, server.ErrNotPruned) {
		return err
	}
	s.line(markDone, "took a backup of %s, read it back and verified it", byteSize(taken.Size))
	for _, name := range removed {
		s.line(markDone, "removed %s", name)
	}
	if cluster.Backup == nil {
		s.line(markWarning, "it is in the state folder, and would be lost with it; copy it away, or set `backup` in the cluster file")
	}
	if authority.InVault(ctx) {
		s.say("To restore it, you need Vault's own backup and the key that `ckecli backup key FILE` writes.")
	}
	_, printErr := fmt.Fprintln(s.stdout, oneLine(taken.Location()))
	return errors.Join(err, printErr)
}

func (s *session) clusterAndAuthority(ctx context.Context) (*slipway.Cluster, *pki.Authority, error) {
	st, err := s.readCluster(ctx)
	if err != nil {
		return nil, nil, err
	}
	if !st.Trust.Exists() {
		return nil, nil, errNoKeys
	}
	authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
	return st.Cluster, authority, err
}

func (a *app) backupList() *cobra.Command {
	c := &cobra.Command{
		Use: "list", Short: "List the backups, oldest first", Args: arguments(0, 0),
		Example: "  ckecli backup list\n  ckecli backup list --from s3://backups/prod --endpoint https://s3.example",
	}
	from := a.shelfFlags(c)
	format := outputFlag(c, "print a table (the default) or JSON", "table", "json")
	c.RunE = func(c *cobra.Command, _ []string) error {
		shelf, err := from.open(c.Context())
		if err != nil {
			return err
		}
		items, others, err := shelf.list(c.Context())
		if err != nil {
			return err
		}
		if others > 0 {
			a.line(markWarning, "%s also holds %s of other clusters, which --from shows", shelf, count(others, "backup"))
		}
		if format.value == "json" {
			return writeJSON(a.stdout, items, "  ")
		} else if len(items) == 0 {
			a.say("There is no backup in %s.", shelf)
			return nil
		}
		rows := [][]string{{"NAME", "TAKEN", "KIND", "SIZE"}}
		for _, item := range items {
			rows = append(rows, []string{item.Name, item.Time.Format(time.RFC3339), string(item.Kind), byteSize(item.Size)})
		}
		var p page
		p.table(rows)
		return p.writeTo(a.stdout)
	}
	return c
}

func (a *app) backupVerify() *cobra.Command {
	c := &cobra.Command{
		Use: "verify [NAME|FILE|latest]", Short: "Read a whole backup, by default the latest, and say what it holds", Args: arguments(0, 1),
		Example: "  ckecli backup verify\n  ckecli backup verify prod.backup --key cke.key",
	}
	from, keyFile := a.shelfFlags(c), keyFlag(c)
	format := outputFlag(c, "print text (the default), or the manifest as JSON", "text", "json")
	c.RunE = func(c *cobra.Command, args []string) error {
		ctx := c.Context()
		file, name, err := from.openBackup(ctx, strings.Join(args, ""))
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		contents, err := a.readBackup(ctx, file, *keyFile, io.Discard)
		if err != nil {
			return fmt.Errorf("%s cannot be used: %w", name, err)
		}
		a.line(markDone, "%s is sound", name)
		if format.value == "json" {
			return writeJSON(a.stdout, contents.Manifest, "  ")
		}
		return describeBackup(contents).writeTo(a.stdout)
	}
	return c
}

func describeBackup(c *backup.Contents) *page {
	keys := "in the backup"
	if c.Vault {
		keys = "in Vault, and not in the backup"
	}
	p := &page{}
	p.table([][]string{
		{"Cluster:", fmt.Sprintf("%s (%s)", c.Cluster, c.ClusterID)},
		{"Taken:", fmt.Sprintf("%s, %s, by Slipway %s", c.Time.Format(time.RFC3339), c.Kind, c.Slipway)},
		{"Snapshot:", fmt.Sprintf("%s, revision %d, etcd %s", byteSize(c.Snapshot.Size), c.Snapshot.Revision, c.Snapshot.EtcdVersion)},
		{"Store:", count(len(c.Store.Entries), "key")},
		{"CAs:", keys},
	})
	return p
}

// readBackup finds the key and reads all. Without the key it still tells whether the file is intact.
func (a *app) readBackup(ctx context.Context, file io.Reader, keyFile string, etcd io.Writer) (*backup.Contents, error) {
	var head bytes.Buffer
	manifest, err := backup.ReadManifest(io.TeeReader(file, &head))
	if err != nil {
		return nil, err
	}
	file = io.MultiReader(&head, file)
	key, err := a.keyOfBackup(ctx, manifest, keyFile)
	if err != nil {
		if _, damage := backup.Check(file); damage != nil {
			return nil, damage
		}
		return nil, fmt.Errorf("it is intact, but %w", err)
	}
	return backup.Read(file, key, etcd)
}

func (a *app) backupGet() *cobra.Command {
	c := &cobra.Command{
		Use: "get NAME|FILE|latest TO|-", Short: "Copy a backup to a new file, or take the snapshot or the store out of it", Args: arguments(2, 2),
		Example: "  ckecli backup get latest prod.backup\n  ckecli backup get prod.backup etcd.snapshot --only snapshot",
	}
	from, keyFile := a.shelfFlags(c), keyFlag(c)
	only := &choice{allowed: []string{"snapshot", "store"}}
	c.Flags().Var(only, "only", "write, decrypted, only the snapshot for etcdutl or the export for ckecli store import")
	c.RunE = func(c *cobra.Command, args []string) error {
		ctx := c.Context()
		out, outName, err := a.createNew(args[1])
		if err != nil {
			return err
		}
		defer out.Discard()
		file, name, err := from.openBackup(ctx, args[0])
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		var contents *backup.Contents
		switch only.value {
		case "snapshot":
			_, err = a.readBackup(ctx, file, *keyFile, out)
		case "store":
			if contents, err = a.readBackup(ctx, file, *keyFile, io.Discard); err == nil {
				err = storefile.Write(out, contents.Store)
			}
		default:
			_, err = backup.Check(io.TeeReader(file, out))
		}
		if err != nil {
			return fmt.Errorf("%s was not copied: %w", name, err)
		}
		if err := out.Commit(); err != nil {
			return err
		}
		a.line(markDone, "wrote %s from %s", outName, name)
		return nil
	}
	return c
}

// createNew replaces nothing, since what is there may be the only other backup, or the key file.
func (a *app) createNew(path string) (userfile.Pending, string, error) {
	if path != standardStream && !a.files.Missing(path) {
		return nil, "", fmt.Errorf("%s exists, and was left alone; choose another name", path)
	}
	return a.createExport(path)
}

// backups sums them up for the status table.
func (p *page) backups(status *slipway.BackupStatus) {
	if status == nil {
		return
	}
	last, next := "none yet", ""
	if status.Last != nil {
		last = fmt.Sprintf("%s, in %s", status.Last.Time.Format(time.RFC3339), status.Last.Place)
	}
	switch {
	case !status.Scheduled:
	case status.WaitsFor != "":
		next = "; the next waits for " + status.WaitsFor
	case status.Next.IsZero():
		next = "; the next is due"
	default:
		next = "; the next is due at " + status.Next.Format(time.RFC3339)
	}
	p.linef(0, "Last backup: %s%s", last, next)
	if status.Failures > 0 {
		p.linef(1, "%s in a row: %s", count(status.Failures, "failure"), status.Error)
	}
}

func byteSize(n int64) string {
	if n < 1<<20 {
		return fmt.Sprintf("%d KiB", (n+1023)>>10)
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}
