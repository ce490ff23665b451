package bootstrap

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// prepareEmpty leaves the hosts as they booted. No daemon runs, so apply is the controller.
func prepareEmpty(_ context.Context, t *trial) (builder, error) {
	return builder{
		build: t.apply(t.lab.Path(lab.ClusterFile)),
		dns:   "cluster-dns",
		kubeconfig: func(ctx context.Context) ([]byte, error) {
			return output(t.lab.Command(ctx, "ckecli", "kubernetes", "issue"))
		},
	}, nil
}

func (t *trial) apply(file string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := t.logged("apply", t.lab.Command(ctx, "ckecli", "apply", file))
		return err
	}
}

// preparePreloaded gives the hosts the baselines' containerd, which Slipway takes for their own, and the programs.
func preparePreloaded(ctx context.Context, t *trial) (builder, error) {
	grown, err := t.fileWithSpare()
	if err != nil {
		return builder{}, err
	}
	if err := t.preloadRuntime(ctx, t.lab.Hosts, dnsUser); err != nil {
		return builder{}, err
	}
	everywhere := append([]string{"kubelet", "kube-proxy", "coredns", "ctr"}, cniPlugins...)
	if err := t.preloadPrograms(ctx, t.lab.Hosts, everywhere); err != nil {
		return builder{}, err
	}
	if err := t.preloadPrograms(ctx, t.hosts(lab.ControlPlane), controlPlanePrograms); err != nil {
		return builder{}, err
	}
	// A plan leaves cke-node on each host, and that checks the programs' digests, as containerd did the images'.
	// It gets a store of its own, so that apply finds none.
	if _, err := output(t.lab.Command(ctx, "env", "CKE_STATE_DIR="+filepath.Join(t.scratch, "state"), "ckecli", "plan", grown)); err != nil {
		return builder{}, err
	}
	before, err := t.programsOnHosts(ctx)
	if err != nil {
		return builder{}, err
	}
	b, err := prepareEmpty(ctx, t)
	b.between, b.addSpare = t.startDaemon, t.apply(grown)
	b.audit = func(ctx context.Context) error {
		after, err := t.programsOnHosts(ctx)
		if sent := slices.DeleteFunc(after, func(p string) bool { return slices.Contains(before, p) }); len(sent) > 0 {
			return fmt.Errorf("these were sent on the clock, so the benchmark must preload them too: %s", strings.Join(sent, ", "))
		}
		return err
	}
	return b, err
}

// startDaemon returns once the daemon leads and has found the cluster converged. The daemon ends with the lab.
func (t *trial) startDaemon(ctx context.Context) error {
	daemon := t.lab.Command(ctx, "cke", "--http", "127.0.0.1:10180")
	if err := daemon.Start(); err != nil {
		return err
	}
	go func() { _ = daemon.Wait() }()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// Without a leader, wait would lead by itself.
	for t.lab.Command(ctx, "ckecli", "leader").Run() != nil {
		if err := wait.Sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("wait for the daemon to lead: %w", err)
		}
	}
	_, err := output(t.lab.Command(ctx, "ckecli", "wait"))
	return err
}

// fileWithSpare writes the lab's cluster file with the spare as one more worker, and returns its path.
func (t *trial) fileWithSpare() (string, error) {
	cluster, _, err := clusterfile.Load(t.lab.Path(lab.ClusterFile))
	if err != nil {
		return "", err
	}
	for _, h := range t.hosts(lab.Spare) {
		cluster.Nodes = append(cluster.Nodes, slipway.Node{Address: h.Address, Hostname: h.Name, User: lab.User})
	}
	text, err := clusterfile.Marshal(cluster)
	if err != nil {
		return "", err
	}
	file := filepath.Join(t.scratch, lab.ClusterFile)
	return file, os.WriteFile(file, text, 0o600)
}

func (t *trial) preloadPrograms(ctx context.Context, hosts []lab.Host, names []string) error {
	for _, name := range names {
		content, err := os.ReadFile(t.Path(name))
		if err != nil {
			return err
		}
		program := service.Program{Name: name, Digest: fmt.Sprintf("%x", sha256.Sum256(content))}
		err = each(ctx, hosts, func(ctx context.Context, h lab.Host) error {
			return t.copyProgram(ctx, h, t.Path(name), program.Path())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// programsOnHosts lists what a controller may send, as host:path:inode.
func (t *trial) programsOnHosts(ctx context.Context) (all []string, err error) {
	for _, h := range t.lab.Hosts {
		text, err := t.shell(ctx, h, nil, `find "$2" "$3" -type f ! -name '.*' -printf "$1:%p:%i\n"`,
			h.Name, path.Join(service.ProgramRoot, "programs"), path.Join(service.ProgramRoot, "agent"))
		if err != nil {
			return nil, err
		}
		all = append(all, strings.Fields(string(text))...)
	}
	return all, nil
}
