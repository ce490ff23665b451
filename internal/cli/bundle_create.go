package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/bundle"
	"github.com/slipway-k8s/slipway/internal/delivery"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/userfile"
)

const maxBundleFetches = 4

// bundleOrder is what a new bundle is to hold, and where that comes from.
type bundleOrder struct {
	source        artifact.Source
	programs      []release.Program
	architectures []string
}

func (a *app) bundleCreate() *cobra.Command {
	c := &cobra.Command{
		Use: "create BUNDLE|-", Short: "Write every program that a cluster needs into one file, and print its SHA-256", Args: arguments(1, 1),
		Long: `Write every program that a cluster needs into one file, and print its SHA-256.

It holds the cluster file's kubernetes_version and each --kubernetes-version, or else the newest, with all the steps
of an upgrade between them. The programs come from the cluster file's "artifacts", or else the official downloads.`,
		Example: `  ckecli bundle create --cluster cluster.yml --arch amd64 k8s.bundle > k8s.bundle.sha256
  ckecli bundle create --kubernetes-version 1.35 --kubernetes-version 1.37 --arch amd64,arm64 upgrade.bundle`,
	}
	clusterPath := c.Flags().String("cluster", "", "take kubernetes_version and artifacts from this cluster `file`")
	versions := c.Flags().StringSlice("kubernetes-version", nil, "a `version` to hold; may be repeated")
	architectures := c.Flags().StringSlice("arch", nil, "an `architecture` of the nodes, amd64 or arm64; may be repeated (default: this machine's, on Linux)")
	_ = c.RegisterFlagCompletionFunc("arch", cobra.FixedCompletions([]string{"amd64", "arm64"}, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	a.strictFlag(c)
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		ctx, cluster := c.Context(), new(slipway.Cluster)
		for name, given := range map[string]int{"cluster": len(*clusterPath), "kubernetes-version": len(*versions), "arch": len(*architectures)} {
			if c.Flags().Changed(name) && given == 0 {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
		if *clusterPath != "" {
			if cluster, err = a.loadFile(*clusterPath); err != nil {
				return err
			}
		}
		order, err := orderBundle(cluster, *versions, *architectures)
		if err != nil {
			return err
		}
		out, err := a.createBundleFile(ctx, args[0])
		if err != nil {
			return err
		}
		defer out.Discard()
		files, err := a.gatherBundle(ctx, order)
		if err != nil {
			return err
		}
		return a.writeBundle(ctx, out, args[0], files)
	}
	return c
}

func orderBundle(cluster *slipway.Cluster, asked, architectures []string) (order bundleOrder, err error) {
	if slices.ContainsFunc(asked, func(text string) bool { return strings.TrimSpace(text) == "" }) {
		return order, errors.New("--kubernetes-version has an empty item; remove the spare comma")
	}
	if cluster.KubernetesVersion != "" || len(asked) == 0 {
		asked = append(asked, cluster.KubernetesVersion)
	}
	var versions []release.Versions
	for _, text := range asked {
		v, err := release.For(strings.TrimSpace(text))
		if err != nil {
			return order, fmt.Errorf("--kubernetes-version: %w", err)
		}
		versions = append(versions, v)
	}
	order.source = delivery.Source(cluster.Artifacts)
	if order.architectures, err = parseArchitectures(architectures); err == nil {
		order.programs, err = bundle.Programs(versions, order.architectures)
	}
	return order, err
}

// parseArchitectures also takes the names that uname prints.
func parseArchitectures(names []string) (architectures []string, err error) {
	if len(names) == 0 {
		if runtime.GOOS != "linux" {
			return nil, errors.New("name the nodes' architecture with --arch amd64 or --arch arm64")
		}
		names = []string{runtime.GOARCH}
	}
	for _, name := range names {
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "amd64", "x86_64":
			architectures = append(architectures, "amd64")
		case "arm64", "aarch64":
			architectures = append(architectures, "arm64")
		default:
			return nil, fmt.Errorf("--arch: %q is not supported; use amd64 or arm64", name)
		}
	}
	slices.Sort(architectures)
	return slices.Compact(architectures), nil
}

// createBundleFile replaces only a bundle or an empty file, so that a slip such as `bundle create cluster.yml` loses nothing.
func (a *app) createBundleFile(ctx context.Context, path string) (userfile.Pending, error) {
	if path == standardStream {
		if _, ok := terminal(a.stdout); ok {
			return nil, errors.New("a bundle is not for a terminal; name a file, or use a pipe")
		}
		return streamed{a.stdout}, nil
	}
	out, err := a.files.Create(path, 0o644)
	if err != nil || a.files.Missing(path) {
		return out, err
	}
	if err := a.withBundle(ctx, path, func(*bundle.Reader) error { return nil }); err != nil && !errors.Is(err, bundle.ErrEmpty) {
		out.Discard()
		return nil, fmt.Errorf("%s was left alone, since it cannot be read as a bundle; choose another name (a cluster file goes after --cluster)", path)
	}
	return out, nil
}

// gatherBundle opens the store only for a mirror's login.
func (a *app) gatherBundle(ctx context.Context, order bundleOrder) (files map[release.Program]artifact.File, err error) {
	cfg, err := a.loadConfig()
	if err == nil && order.source.Directory == "" {
		err = makeStateDir(cfg)
	}
	if err != nil {
		return nil, err
	}
	if order.source.Credential == "" {
		return a.fetchBundle(ctx, artifact.NewCache(artifactsDir(cfg), nil), order)
	}
	err = a.withStoreAt(ctx, cfg, func(s *session) (err error) {
		files, err = a.fetchBundle(ctx, s.artifactCache(), order)
		return err
	})
	return files, err
}

func (a *app) fetchBundle(ctx context.Context, cache *artifact.Cache, order bundleOrder) (map[release.Program]artifact.File, error) {
	a.line(markDoing, "getting %s for %s", count(len(order.programs), "program"), strings.Join(order.architectures, " and "))
	defer a.setLive("")
	var mu sync.Mutex
	files := map[release.Program]artifact.File{}
	fetches, fetching := errgroup.WithContext(ctx)
	fetches.SetLimit(maxBundleFetches)
	for _, p := range order.programs {
		fetches.Go(func() error {
			if err := fetching.Err(); err != nil {
				return err
			}
			file, err := cache.Fetch(fetching, order.source, p, "")
			mu.Lock()
			defer mu.Unlock()
			files[p] = file
			a.setLive(fmt.Sprintf("got %d of %d programs", len(files), len(order.programs)))
			return err
		})
	}
	if err := fetches.Wait(); err != nil {
		return nil, err
	}
	for _, arch := range order.architectures {
		const without = "the bundle gets no cke-node for %s, so the control host needs its own: "
		switch agent, err := cache.NodeAgent(ctx, order.source, arch); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil:
			a.line(markWarning, without+"%v", arch, err)
		case agent.Dynamic:
			a.line(markWarning, without+"%s is linked dynamically; build it with CGO_ENABLED=0", arch, agent.Path)
		default:
			files[artifact.AgentProgram(arch)] = agent.File
		}
	}
	return files, nil
}

func (a *app) writeBundle(ctx context.Context, out userfile.Pending, path string, files map[release.Program]artifact.File) error {
	written := &byteCounter{w: out}
	m, digest, err := bundle.Write(ctx, written, files, func(e bundle.Entry) { a.setLive("packing " + e.String()) })
	a.setLive("")
	if err != nil {
		return fmt.Errorf("write the bundle: %w", err)
	}
	if err := out.Commit(); err != nil {
		return err
	}
	if path == standardStream {
		a.line(markDone, "wrote %s with the SHA-256 %s: %s", byteSize(written.n), digest, bundleContents(m))
		return nil
	}
	a.line(markDone, "wrote %s, of %s: %s", path, byteSize(written.n), bundleContents(m))
	_, err = fmt.Fprintf(a.stdout, "%s  %s\n", digest, oneLine(path))
	return err
}

type byteCounter struct {
	w io.Writer
	n int64
}

func (c *byteCounter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	return n, err
}
