package localproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/wait"
	"github.com/slipway-k8s/slipway/op/plan"
)

// caller claims the host under an ID that no cluster has. So the agent refuses us a node, and refuses a controller this host.
var caller = agentapi.Caller{ClusterID: "cke-localproxy", Token: agentapi.Token{Epoch: 1, Revision: 1}, Address: localAddress}

const ownServices = "it has a kube-proxy and a DNS cache of its own, so run cke-localproxy only on hosts outside the cluster"

// host is this machine, as a child process `cke-node agent` serves it.
type host struct {
	*agentclient.Client
	process *exec.Cmd
	changed chan struct{}
}

// findAgent looks in the imported bundles too, if the state folder is known.
func findAgent(ctx context.Context, stateDir string) (artifact.Agent, error) {
	if stateDir == "" {
		return artifact.NodeAgent(runtime.GOARCH)
	}
	return artifact.NewCache(filepath.Join(stateDir, "artifacts"), nil).NodeAgent(ctx, artifact.Source{}, runtime.GOARCH)
}

func openHost(ctx context.Context, stateDir string, stderr io.Writer) (*host, error) {
	program, err := findAgent(ctx, stateDir)
	if err != nil {
		return nil, err
	}
	h := &host{process: exec.Command(program.Path, "agent"), changed: make(chan struct{}, 1)}
	// In a group of its own, Ctrl-C does not reach it. It ends with its input.
	h.process.Stderr, h.process.SysProcAttr = stderr, &syscall.SysProcAttr{Setpgid: true}
	input, inputErr := h.process.StdinPipe()
	output, outputErr := h.process.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := h.process.Start(); err != nil {
		return nil, fmt.Errorf("start the agent: %w", err)
	}
	h.Client, err = agentclient.Open(ctx, pipes{output, input}, caller, func() {
		wait.Wake(h.changed)
	})
	if err != nil {
		_ = h.process.Wait() // Open has closed its input.
		if errors.Is(err, agentclient.ErrForeign) {
			return nil, fmt.Errorf("this host is a node of a cluster, says %s: %s", agentapi.ClusterIDFile, ownServices)
		}
		return nil, fmt.Errorf("%s agent: %w", program.Path, err)
	}
	if err := refuseOccupied(h.Report()); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// refuseOccupied leaves alone what another installer has put on the host.
func refuseOccupied(report *agentapi.Report) error {
	ofANode := func(container string) bool { return container != "kube-proxy" && container != "cke-unbound" }
	switch containers := report.ContainersOfCKE; {
	case report.Occupant == "":
		return nil
	case len(containers) > 0 && !slices.ContainsFunc(containers, ofANode):
		return fmt.Errorf("this host has the Docker containers of CKE's cke-localproxy; stop CKE's cke-localproxy, then stop and remove them with `docker rm -f %s`", strings.Join(containers, " "))
	}
	return fmt.Errorf("this host is a node of a cluster (%s): %s", report.Occupant, ownServices)
}

func (h *host) close() {
	_ = h.Close()
	_ = h.process.Wait() // It has said on stderr whatever went wrong.
}

type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) Close() error { return errors.Join(p.WriteCloser.Close(), p.ReadCloser.Close()) }

// refuseListed keeps a host free that the controller has yet to take into the cluster.
func refuseListed(st *state.State, own []net.Addr) error {
	addresses := map[string]bool{}
	for _, address := range own {
		if network, ok := address.(*net.IPNet); ok {
			addresses[network.IP.String()] = true
		}
	}
	for _, n := range plan.Machines(st) {
		if addresses[n.Address] {
			return fmt.Errorf("this host is the cluster's node %s: %s; `cke-localproxy --remove` frees it", n.Name(), ownServices)
		}
	}
	return nil
}
