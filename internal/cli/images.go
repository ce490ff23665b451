package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/runtime"
)

func (a *app) images() *cobra.Command {
	c := &cobra.Command{
		Use: "images", Short: "List the container images that Slipway runs, or export them for a registry", Args: arguments(0, 0),
		Long: `List the container images that Slipway runs: pause, and then CoreDNS.

These are the built-in ones, which nodes assemble, unless the stored cluster runs others by its image_pull_spec.
It needs no store.`,
		Example: "  ckecli images\n  ckecli images -f cluster.yml",
	}
	file := c.Flags().StringP("filename", "f", "", "list what this cluster `file` asks for, not what the stored cluster uses")
	c.RunE = func(c *cobra.Command, _ []string) error {
		if *file != "" {
			return a.listImagesOf(*file)
		}
		inUse, err := a.imagesInUse(c.Context())
		if c.Context().Err() != nil {
			return c.Context().Err()
		} else if err != nil {
			a.line(markWarning, "these are the built-in images, and the cluster may use others: %v", err)
		}
		return a.listImages(inUse, release.Known()...)
	}
	c.AddCommand(a.imagesExport())
	return c
}

func (a *app) listImagesOf(path string) error {
	cluster, err := a.loadFile(path)
	if err != nil {
		return err
	}
	versions, err := release.For(cluster.KubernetesVersion)
	if err != nil {
		return err
	}
	return a.listImages(state.ImageSettingsOf(cluster).Resolve(versions.CoreDNS), versions)
}

func (a *app) listImages(pulled slipway.Images, releases ...release.Versions) error {
	names := []string{cmp.Or(pulled.Pause.ImagePullSpec, runtime.PauseImage)}
	for _, versions := range releases {
		names = append(names, cmp.Or(pulled.CoreDNS.ImagePullSpec, runtime.CoreDNSImage(versions.CoreDNS)))
	}
	var p page
	for _, name := range slices.Compact(names) {
		p.linef(0, "%s", name)
	}
	return p.writeTo(a.stdout)
}

// imagesInUse is zero without a stored cluster, and creates no store to find that out.
func (a *app) imagesInUse(ctx context.Context) (inUse slipway.Images, err error) {
	cfg, err := a.loadConfig()
	if err != nil || store.Absent(cfg) {
		return inUse, err
	}
	err = a.withStoreAt(ctx, cfg, func(s *session) error {
		st, err := s.readCluster(ctx)
		if err != nil {
			return err
		}
		view, err := plan.NewView(plan.Input{State: st})
		if err == nil {
			inUse = view.Wanted.ImagesInUse
		}
		return err
	})
	if errors.Is(err, errNoCluster) {
		err = nil
	}
	return inUse, err
}
