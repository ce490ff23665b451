package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/bundle"
	"github.com/slipway-k8s/slipway/internal/release"
)

// bundleContents is like "Kubernetes 1.35.4, 1.36.3 for amd64, arm64, with cke-node 0.1.0 for amd64".
func bundleContents(m bundle.Manifest) string {
	held := func(c release.Component, title string) string {
		versions := m.Versions(c)
		if len(versions) == 0 {
			return "no " + title
		}
		return fmt.Sprintf("%s %s for %s", title, strings.Join(versions, ", "), strings.Join(m.Architectures(c, versions[0]), " and "))
	}
	return held(release.Kubernetes, "Kubernetes") + ", with " + held(release.Slipway, release.NodeAgent)
}

func (a *app) bundleShow() *cobra.Command {
	c := &cobra.Command{Use: "show BUNDLE|-", Short: "Verify a bundle and print what it holds, without importing it", Args: arguments(1, 1)}
	format := outputFlag(c, "print every program, with its size and SHA-256", "json")
	c.RunE = func(c *cobra.Command, args []string) error {
		var shown struct {
			SHA256 string `json:"sha256"`
			bundle.Manifest
		}
		a.setLive("verifying " + bundleName(args[0]))
		err := a.withBundle(c.Context(), args[0], func(b *bundle.Reader) (err error) {
			shown.Manifest = b.Manifest
			shown.SHA256, err = b.Verify()
			return err
		})
		a.setLive("")
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", bundleName(args[0]), err)
		}
		if format.value == "json" {
			return writeJSON(a.stdout, shown, "  ")
		}
		var p page
		p.linef(0, "SHA-256: %s", shown.SHA256)
		p.linef(0, "Made by Slipway %s, with %s that take %s", shown.Slipway, count(len(shown.Programs), "program"), byteSize(shown.Size()))
		p.blank()
		rows := [][]string{{"COMPONENT", "VERSION", "ARCHITECTURES"}}
		for _, component := range append(slices.Clone(release.Components), release.Slipway) {
			for _, version := range shown.Versions(component) {
				rows = append(rows, []string{string(component), version, strings.Join(shown.Architectures(component, version), ", ")})
			}
		}
		p.table(rows)
		return p.writeTo(a.stdout)
	}
	return c
}

type listedBundle struct {
	ID       string    `json:"id"`
	Imported time.Time `json:"imported"`
	Folder   string    `json:"folder"`
	bundle.Manifest
	Error string `json:"error,omitempty"`
}

func (a *app) bundleList() *cobra.Command {
	c := &cobra.Command{Use: "list", Short: "List the imported bundles, the latest first", Args: arguments(0, 0)}
	format := outputFlag(c, "print every program, with its size and SHA-256", "json")
	c.RunE = func(*cobra.Command, []string) error {
		cfg, err := a.loadConfig()
		if err != nil {
			return err
		}
		imported, err := a.bundleShelf(cfg).List()
		if err != nil {
			return adviseOnStateDir(err)
		}
		list, rows := []listedBundle{}, [][]string{{"ID", "IMPORTED", "SIZE", "HOLDS"}}
		for _, b := range imported {
			item := listedBundle{ID: b.ID(), Imported: b.Imported.UTC().Truncate(time.Second), Folder: b.Dir, Manifest: b.Manifest}
			if b.Unread != nil {
				item.Error = b.Unread.Error()
			}
			list, rows = append(list, item), append(rows, []string{item.ID, item.Imported.Format(time.RFC3339), byteSize(item.Size()), importedContents(b)})
		}
		if format.value == "json" {
			return writeJSON(a.stdout, list, "  ")
		}
		if len(list) == 0 {
			a.say("No bundle is imported in %s.", artifact.BundlesDir(artifactsDir(cfg)))
			return nil
		}
		var p page
		p.table(rows)
		return p.writeTo(a.stdout)
	}
	return c
}

func importedContents(b bundle.Imported) string {
	if b.Unread != nil {
		return fmt.Sprintf("unknown programs (%v)", b.Unread)
	}
	return bundleContents(b.Manifest)
}

func (a *app) bundleRemove() *cobra.Command {
	c := &cobra.Command{Use: "remove ID", Short: "Delete an imported bundle's programs from this machine", Args: arguments(1, 1)}
	yes := c.Flags().BoolP("yes", "y", false, "do not ask")
	c.RunE = func(c *cobra.Command, args []string) error {
		cfg, err := a.loadConfig()
		if err != nil {
			return err
		}
		shelf := a.bundleShelf(cfg)
		imported, err := shelf.List()
		if err != nil {
			return adviseOnStateDir(err)
		}
		i := slices.IndexFunc(imported, func(b bundle.Imported) bool { return b.ID() == args[0] })
		if i < 0 {
			return fmt.Errorf("no bundle in %s has the ID %q; see `ckecli bundle list`", artifact.BundlesDir(shelf.CacheDir), args[0])
		}
		a.line(markWarning, "it holds %s; a node that is added or repaired needs those that the cluster runs, from another bundle or a download", importedContents(imported[i]))
		if err := a.confirm(c.Context(), *yes, "Remove the bundle "+args[0]+"?"); err != nil {
			return err
		}
		if err := shelf.Remove(c.Context(), imported[i]); err != nil {
			return adviseOnStateDir(err)
		}
		a.line(markDone, "removed the bundle %s", args[0])
		return nil
	}
	return c
}
