package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/conformance/testimages"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
	"github.com/slipway-k8s/slipway/internal/service"
)

// labName keeps the tests, which delete pods and taint nodes, away from the user's own lab.
const labName = "conformance"

// A cluster is a lab that Slipway has built, and whose daemon runs, as it would in production.
type cluster struct {
	lab    *lab.Lab
	daemon *exec.Cmd
	// stopMirror is nil until the mirror serves.
	stopMirror func()
}

// startCluster always begins with empty hosts: a test that was cut off may have left taints and webhooks.
func (r *run) startCluster(ctx context.Context) (_ *cluster, err error) {
	r.say("\n== Assembling the tests' images")
	archive, err := r.buildImages(ctx)
	if err != nil {
		return nil, err
	}
	r.say("\n== Building the cluster")
	if err := lab.Down(ctx, labName); err != nil {
		return nil, err
	}
	l, err := lab.Up(ctx, lab.Options{
		Name: labName, Binary: r.Binary, ControlPlanes: 3, Workers: 2,
		KubernetesVersion: KubernetesVersion, Artifacts: r.programs.Dir, Progress: r.Out,
	})
	if err != nil {
		return nil, err
	}
	c := &cluster{lab: l}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.stop(context.WithoutCancel(ctx), r.Keep))
		}
	}()
	if err := c.addMirror(ctx, archive); err != nil {
		return nil, err
	}
	if err := c.build(ctx, r.logPath("slipway.log")); err != nil {
		return nil, err
	}
	r.say("\n== Loading the images")
	return c, c.load(ctx, archive)
}

func (r *run) buildImages(ctx context.Context) (string, error) {
	cache, err := lab.CacheDir()
	if err != nil {
		return "", err
	}
	names, err := listImages(ctx, r.suite)
	if err != nil {
		return "", err
	}
	return testimages.Build(ctx, testimages.Options{
		Dir: filepath.Join(cache, "conformance", "images"), Source: r.suite.Source(), Programs: r.suite.Dir,
		Etcd: r.programs.Path("etcd"), Names: names, Log: r.Out,
	})
}

// addMirror serves the archive, and names the server in the lab's cluster.yml.
func (c *cluster) addMirror(ctx context.Context, path string) error {
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	m, err := newMirror(archive)
	if err != nil {
		return errors.Join(err, archive.Close())
	}
	url, stop, err := serve(ctx, c.lab, m)
	if err != nil {
		return errors.Join(err, archive.Close())
	}
	c.stopMirror = func() { stop(); _ = archive.Close() }
	file, err := os.ReadFile(c.lab.Path(lab.ClusterFile))
	if err != nil {
		return err
	}
	file = append(file, "registries:\n"...)
	for host := range m.registries() {
		file = fmt.Appendf(file, "  - {host: %q, mirrors: [{url: %q}]}\n", host, url)
	}
	return atomicfile.Write(c.lab.Path(lab.ClusterFile), file, 0o644)
}

func (c *cluster) build(ctx context.Context, logPath string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	apply := c.lab.Command(ctx, "ckecli", "apply", c.lab.Path(lab.ClusterFile))
	apply.Stdout, apply.Stderr = log, log
	if err := apply.Run(); err != nil {
		return fmt.Errorf("ckecli apply: %w: see %s", err, logPath)
	}
	if err := demo.WriteKubeconfig(ctx, c.lab); err != nil {
		return err
	}
	daemon := c.lab.Command(ctx, "cke", "--http", "127.0.0.1:0")
	daemon.Stdout, daemon.Stderr = log, log
	if err := daemon.Start(); err != nil {
		return err
	}
	c.daemon = daemon
	return nil
}

func (c *cluster) load(ctx context.Context, archive string) error {
	loads, ctx := errgroup.WithContext(ctx)
	for _, host := range c.lab.Hosts {
		loads.Go(func() error {
			if err := c.loadArchive(ctx, host.Name, archive); err != nil {
				return fmt.Errorf("load %s on %s: %w", archive, host.Name, err)
			}
			return nil
		})
	}
	return loads.Wait()
}

func (c *cluster) loadArchive(ctx context.Context, host, path string) error {
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = archive.Close() }()
	load := c.lab.Exec(ctx, host, service.LinkDir+"/ctr", "--namespace", "k8s.io", "images", "import", "--local", "-")
	load.Stdin = archive
	if out, err := load.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (c *cluster) stop(ctx context.Context, keep bool) error {
	if c.daemon != nil {
		_ = c.daemon.Process.Signal(os.Interrupt)
		_ = c.daemon.Wait()
	}
	if c.stopMirror != nil {
		c.stopMirror()
	}
	if keep {
		return nil
	}
	return c.lab.Down(ctx)
}
