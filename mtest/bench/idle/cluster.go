package idle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/mtest/bench/figure"
)

const (
	labName = "bench-idle"
	// daemonAddress is on the lab's network.
	daemonAddress = "127.0.0.1:10180"
)

// cluster is a lab that has converged, and its daemon.
type cluster struct {
	lab     *lab.Lab
	daemon  *exec.Cmd
	logFile string
}

func buildCluster(ctx context.Context, setup figure.Setup) (*cluster, error) {
	programs, err := supply.Ensure(ctx, supply.Options{})
	if err != nil {
		return nil, err
	}
	if err := lab.Down(ctx, labName); err != nil { // A run that was killed leaves its lab.
		return nil, err
	}
	l, err := lab.Up(ctx, lab.Options{
		Name: labName, Binary: filepath.Join(setup.Bin, "cke-lab"), ControlPlanes: 3, Workers: 2, KubernetesVersion: programs.Versions.Kubernetes,
	})
	if err != nil {
		return nil, err
	}
	c := &cluster{lab: l, logFile: filepath.Join(cmp.Or(setup.Profiles, l.Dir), "idle-daemon.log")}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.remove())
	}
	return c, nil
}

// start lets ckecli build the cluster, so that the daemon has no garbage from that work whose going could hide a leak.
func (c *cluster) start(ctx context.Context) error {
	if text, err := c.lab.Command(ctx, "ckecli", "apply", c.lab.Path(lab.ClusterFile), "--timeout", "10m").CombinedOutput(); err != nil {
		return fmt.Errorf("ckecli apply: %w\n%s", err, text)
	}
	log, err := os.Create(c.logFile)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	daemon := c.lab.Command(ctx, "cke", "--http", daemonAddress)
	daemon.Stdout, daemon.Stderr = log, log
	if err := daemon.Start(); err != nil {
		return err
	}
	c.daemon = daemon
	return nil
}

func (c *cluster) remove() error {
	if c.daemon != nil {
		_ = c.daemon.Process.Kill()
		_ = c.daemon.Wait()
	}
	return c.lab.Down(context.Background())
}

// withLog adds the end of the daemon's log.
func (c *cluster) withLog(err error) error {
	text, _ := os.ReadFile(c.logFile) // A missing log has nothing to add.
	return fmt.Errorf("%w; the daemon's log ends:\n%s", err, text[max(0, len(text)-2000):])
}
