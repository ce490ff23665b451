package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	goruntime "runtime"
	"slices"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/runtime"
)

const pauseKey, coreDNSKey = "pause", "coredns"

// imageExport is what `images export` was asked for.
type imageExport struct {
	path, clusterFile string
	arches            []string
	only              choice
}

func (a *app) imagesExport() *cobra.Command {
	c := &cobra.Command{
		Use: "export FILE", Short: "Write the pause and CoreDNS images as an OCI archive, for your registry", Args: arguments(1, 1),
		Long: `Write the pause and CoreDNS images as an OCI archive, for your registry.

CoreDNS has the version that the cluster file leads to, and comes from its artifacts. For each image, a line of the output
has its key in the archive, the reference to push it to, and its digest. An image that has a reference of its own
under images in the file may be somebody else's, so it is left out unless --image names it.`,
		Example: `  ckecli images export -f cluster.yml images.tar > images.txt
  while read -r key name digest; do skopeo copy --all "oci-archive:images.tar:$key" "docker://$name"; done < images.txt`,
	}
	e := imageExport{only: choice{allowed: []string{pauseKey, coreDNSKey}}}
	c.Flags().StringVarP(&e.clusterFile, "filename", "f", "", "go by this cluster `file`, not the stored one")
	c.Flags().StringSliceVar(&e.arches, "arch", nil, "amd64, arm64 or both (default: those of the stored cluster's nodes, or this machine's)")
	c.Flags().Var(&e.only, "image", "export only this one")
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		if e.path = args[0]; e.path == standardStream {
			return errors.New("name a file for the archive, since standard output lists its images")
		}
		for _, arch := range e.arches {
			if arch != "amd64" && arch != "arm64" {
				return fmt.Errorf("--arch: %q is not amd64 or arm64", arch)
			}
		}
		var cluster *slipway.Cluster
		if e.clusterFile != "" {
			if cluster, err = a.loadFile(e.clusterFile); err != nil {
				return err
			}
		}
		return a.withStore(c.Context(), func(s *session) error { return s.exportImages(c.Context(), e, cluster) })
	}
	return c
}

func (s *session) exportImages(ctx context.Context, e imageExport, cluster *slipway.Cluster) error {
	st, err := s.store.ReadState(ctx)
	if err != nil {
		return err
	}
	out, err := s.files.Create(e.path, 0o644)
	if err != nil {
		return err
	}
	defer out.Discard()
	s.setLive("gathering the images")
	defer s.setLive("")
	exported, err := s.gatherImages(ctx, e, st, cmp.Or(cluster, st.Cluster, &slipway.Cluster{}))
	if err != nil {
		return err
	}
	digests, err := images.Export(out, exported...)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return fmt.Errorf("write %s: %w", e.path, err)
	}
	if err := out.Commit(); err != nil {
		return err
	}
	s.setLive("")
	var p page
	for i, image := range exported {
		p.linef(0, "%s %s %s", image.Key, image.Name, digests[i])
	}
	return p.writeTo(s.stdout)
}

func (s *session) gatherImages(ctx context.Context, e imageExport, st *state.State, cluster *slipway.Cluster) ([]images.Exported, error) {
	course, err := plan.Chart(st, cluster.KubernetesVersion)
	if err = cmp.Or(err, course.Refusal); err != nil {
		return nil, err
	}
	versions, cache, from := course.Goal(), s.artifactCache(), delivery.Source(cluster.Artifacts)
	pulled := state.ImageSettingsOf(cluster).Resolve(versions.CoreDNS)
	var exported []images.Exported
	for _, image := range []struct {
		key, name string
		own       slipway.ImageSource
		build     func(arch string) (images.Image, error)
	}{
		{pauseKey, pulled.Pause.ImagePullSpec, cluster.Images.Pause, func(arch string) (images.Image, error) {
			agent, err := cache.NodeAgent(ctx, from, arch)
			if err == nil && agent.Dynamic {
				err = fmt.Errorf("%s needs this machine's libraries, so it cannot run in an image: build it with CGO_ENABLED=0", agent.Path)
			}
			return runtime.Pause(agent.Path), err
		}},
		{coreDNSKey, pulled.CoreDNS.ImagePullSpec, cluster.Images.CoreDNS, func(arch string) (images.Image, error) {
			program := versions.Program("coredns", arch)
			file, err := cache.Fetch(ctx, from, program, st.Pins[program])
			return runtime.CoreDNS(versions.CoreDNS, file.Path), err
		}},
	} {
		if e.only.value != "" && e.only.value != image.key {
			continue
		}
		if e.only.value == "" && image.own.ImagePullSpec != "" {
			s.line(markWarning, "%s is left out, since a push would replace %s; --image %[1]s exports it", image.key, image.name)
			continue
		}
		one := images.Exported{Key: image.key}
		for _, arch := range exportArches(e.arches, st.Pins) {
			built, err := image.build(arch)
			if err != nil {
				return nil, err
			}
			// The label gives it an ID of its own, so a pod's status does not name the built-in twin.
			spec := built.Spec()
			spec.Arch, spec.Labels = arch, map[string]string{oci.AnnotationTitle: "Slipway's " + path.Base(built.Name)}
			one.Name, one.Builds = cmp.Or(image.name, built.Name), append(one.Builds, spec)
		}
		exported = append(exported, one)
	}
	if len(exported) == 0 {
		return nil, errors.New("no image is left to export")
	}
	return exported, nil
}

// exportArches goes by the pins, since a program is pinned for each architecture that a node has had.
func exportArches(asked []string, pins map[release.Program]string) []string {
	arches := slices.Clone(asked)
	if len(arches) == 0 {
		for program := range pins {
			arches = append(arches, program.Arch)
		}
	}
	if len(arches) == 0 {
		return []string{goruntime.GOARCH}
	}
	slices.Sort(arches)
	return slices.Compact(arches)
}
