package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/mtest/bench/figure"
)

const labName = "bench"

// stock says where this machine has the programs.
type stock struct {
	supply.Set
	bin, kubeadmPath string
}

// A trial is one run of one side, on a lab of its own.
type trial struct {
	stock
	setup figure.Setup
	name  string
	lab   *lab.Lab
	log   *timeline
	// scratch is a folder that goes with the trial.
	scratch string
}

func withTrial(ctx context.Context, setup figure.Setup, s stock, name string, body func(*trial) error) (err error) {
	t := &trial{stock: s, setup: setup, name: name, log: newTimeline()}
	if err := lab.Down(ctx, labName); err != nil { // A run that was killed leaves its lab.
		return err
	}
	t.lab, err = lab.Up(ctx, lab.Options{
		Name: labName, Binary: filepath.Join(s.bin, "cke-lab"), ControlPlanes: 3, Workers: 2, Spare: 1,
		KubernetesVersion: s.Versions.Kubernetes, Artifacts: s.Dir, Progress: setup.Log,
	})
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, t.keepLogs(ctx), t.lab.Down(context.WithoutCancel(ctx)))
	}()
	t.scratch = t.lab.Path("scratch")
	if err := os.Mkdir(t.scratch, 0o700); err != nil {
		return err
	}
	return body(t)
}

func (t *trial) hosts(roles ...lab.Role) []lab.Host {
	return slices.DeleteFunc(slices.Clone(t.lab.Hosts), func(h lab.Host) bool { return !slices.Contains(roles, h.Role) })
}

// members are the hosts that the first clock makes a cluster of.
func (t *trial) members() []lab.Host { return t.hosts(lab.ControlPlane, lab.Worker) }

// each works on all hosts at once.
func each(ctx context.Context, hosts []lab.Host, work func(context.Context, lab.Host) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, h := range hosts {
		group.Go(func() error {
			if err := work(ctx, h); err != nil {
				return fmt.Errorf("%s: %w", h.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// shell runs a script as root on a host, and returns its standard output. stdin may be nil.
func (t *trial) shell(ctx context.Context, h lab.Host, stdin io.Reader, script string, args ...string) ([]byte, error) {
	cmd := t.lab.Exec(ctx, h.Name, "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Stdin = stdin
	return output(cmd)
}

// do is shell for a script that is run for its effect.
func (t *trial) do(ctx context.Context, h lab.Host, script string, args ...string) error {
	_, err := t.shell(ctx, h, nil, script, args...)
	return err
}

// feed gives a script one of this machine's files as its input.
func (t *trial) feed(ctx context.Context, h lab.Host, path, script string, args ...string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = t.shell(ctx, h, file, script, args...)
	return err
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	text, err := cmd.Output()
	if err != nil {
		return nil, commandError(cmd, err, complaint.String())
	}
	return text, nil
}

// logged runs a command whose lines go to the timeline as they come, and returns them all.
func (t *trial) logged(label string, cmd *exec.Cmd) (string, error) {
	var text strings.Builder
	cmd.Stdout = io.MultiWriter(&text, t.log.writer(label))
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		return "", commandError(cmd, err, text.String())
	}
	t.log.note("%s exited", label)
	return text.String(), nil
}

func commandError(cmd *exec.Cmd, err error, printed string) error {
	lines := strings.Split(strings.TrimSpace(printed), "\n")
	return fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args[1:], " "), err, strings.Join(lines[max(0, len(lines)-20):], "\n"))
}
