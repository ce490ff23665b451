// Package demo takes a machine from nothing to a lab cluster whose pods talk to each other.
// It uses only what an operator would: cke-lab, ckecli and kubectl. Running it again keeps the lab that is up.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
)

const fetchPatience = 2 * time.Minute

// Options configure Run.
type Options struct {
	// Binary is the path of cke-lab. ckecli and cke-node lie beside it.
	Binary string
	// Name is as for lab.Up, and Artifacts as supply.Options.Dir.
	Name, Artifacts string
	// Out takes the progress and the result.
	Out io.Writer
}

// Run gets the programs, boots five hosts, builds the cluster, and has a pod fetch a Service on another node.
func Run(ctx context.Context, o Options) error {
	began := time.Now()
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(o.Out, format+"\n", args...) }

	say("== Getting Kubernetes and the other programs")
	programs, err := supply.Ensure(ctx, supply.Options{Dir: o.Artifacts, Log: o.Out})
	if err != nil {
		return err
	}
	say("\n== Booting the hosts")
	l, err := openOrBoot(ctx, o, programs)
	if err != nil {
		return err
	}
	say("\n== ckecli apply %s", l.Path(lab.ClusterFile))
	if err := show(ctx, l, o.Out, "ckecli", "apply", l.Path(lab.ClusterFile)); err != nil {
		return err
	}
	if err := WriteKubeconfig(ctx, l); err != nil {
		return err
	}

	nodes := slices.DeleteFunc(slices.Clone(l.Hosts), func(h lab.Host) bool { return h.Role == lab.Spare })
	workload := Workload{Server: nodes[max(len(nodes)-2, 0)].Name, Client: nodes[len(nodes)-1].Name}
	say("\n== A pod on %s resolves and fetches a Service on %s", workload.Client, workload.Server)
	if err := workload.Start(ctx, l); err != nil {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, fetchPatience)
	defer cancel()
	answer, err := workload.Fetch(patient, l)
	if err != nil {
		return err
	}
	say("%s\n", answer)
	if err := show(ctx, l, o.Out, "kubectl", "get", "nodes"); err != nil {
		return err
	}

	kubeconfig, cke, err := handOver(l, o.Binary)
	if err != nil {
		return err
	}
	say(`
The cluster is up, after %s. From your own shell:

  export KUBECONFIG=%s
  export PATH=%s:$PATH
  kubectl get pods -A -o wide

To go on:

  %[4]s run -- ckecli status
  %[4]s stop cp1          # cut the power of a control plane
  %[4]s down              # remove everything`,
		time.Since(began).Round(time.Second), shellWord(kubeconfig), shellWord(filepath.Dir(programs.Path("kubectl"))), cke)
	return nil
}

// openOrBoot keeps a lab that runs, and replaces one that died, as with the machine's last shutdown.
func openOrBoot(ctx context.Context, o Options, programs supply.Set) (*lab.Lab, error) {
	if l, err := lab.Open(o.Name, o.Binary); err == nil && l.Check(ctx) == nil {
		_, _ = fmt.Fprintf(o.Out, "lab %q is up already; for empty hosts, run `cke-lab down` first\n", l.Name)
		return l, nil
	}
	if err := lab.Down(ctx, o.Name); err != nil {
		return nil, err
	}
	return lab.Up(ctx, lab.Options{
		Name: o.Name, Binary: o.Binary, ControlPlanes: 3, Workers: 2,
		KubernetesVersion: programs.Versions.Kubernetes, Artifacts: programs.Dir, Progress: o.Out,
	})
}

func show(ctx context.Context, l *lab.Lab, out io.Writer, program string, args ...string) error {
	cmd := l.Command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s %s: %w; the lab stays up, and `cke-lab down` removes it", program, args[0], err)
	}
	return nil
}

// WriteKubeconfig gives kubectl on the lab's network an administrator's certificate, good for 30 days.
func WriteKubeconfig(ctx context.Context, l *lab.Lab) error {
	config, err := output(l.Command(ctx, "ckecli", "kubernetes", "issue", "--user", "lab", "--ttl", "720h"))
	if err != nil {
		return err
	}
	return atomicfile.Write(l.Path(lab.KubeconfigFile), config, 0o600)
}

// handOver returns a kubeconfig that the user can read, and how the user calls cke-lab. Under sudo
// the lab's folder is closed to the user, who gets a copy beside cke-lab.
func handOver(l *lab.Lab, binary string) (kubeconfig, command string, err error) {
	command = shellWord(binary)
	if os.Getenv("CKE_LAB") != "" {
		command = "CKE_LAB=" + l.Name + " " + command
	}
	uid, notSudo := strconv.Atoi(os.Getenv("SUDO_UID"))
	if notSudo != nil || uid == 0 {
		return l.Path(lab.KubeconfigFile), command, nil
	}
	config, err := os.ReadFile(l.Path(lab.KubeconfigFile))
	if err != nil {
		return "", "", err
	}
	kubeconfig = filepath.Join(filepath.Dir(binary), "kubeconfig")
	return kubeconfig, "sudo " + command, errors.Join(atomicfile.Write(kubeconfig, config, 0o600), os.Lchown(kubeconfig, uid, -1))
}
