package fleet

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/wait"
	"github.com/slipway-k8s/slipway/mtest/bench/figure"
	"github.com/slipway-k8s/slipway/mtest/bench/standin"
)

const (
	pollPause = 20 * time.Millisecond
	// patience is how long a wait may see no node get there.
	patience = 5 * time.Minute
)

var workerServices = []service.Name{service.Containerd, service.Images, service.Rivers, service.Kubelet, service.Proxy, service.NodeDNS}

// site is a fleet of stand-ins with its controller.
type site struct {
	figure.Setup
	*standin.Fleet
	ctx                        context.Context
	dir, artifacts, kubernetes string
	daemon                     *daemon
	// store is a plain client, which unlike ckecli never serves the store itself.
	store *clientv3.Client
	// maxPods is the kubelet's setting that each rollout raises.
	maxPods int
}

// onSite sets up empty nodes and an idle daemon, and takes them away after work. The purpose names the logs that are kept.
func (b *bench) onSite(ctx context.Context, purpose string, nodes int, work func(*site) error) (err error) {
	s := &site{Setup: b.Setup, artifacts: b.programs.Dir, kubernetes: b.programs.Versions.Kubernetes, maxPods: 110}
	if s.dir, err = os.MkdirTemp("", "slipway-fleet-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.keepLogs(nodes, purpose), os.RemoveAll(s.dir)) }()
	login, err := writeLoginKey(s.at("id_ed25519"))
	if err != nil {
		return err
	}
	if s.Fleet, err = standin.Start(ctx, standin.Options{Nodes: nodes, Dir: s.dir, Programs: b.programs, Login: login}); err != nil {
		return err
	}
	defer s.Close()
	s.ctx = s.Context()
	if s.store, err = clientv3.New(clientv3.Config{Endpoints: []string{"unix://" + s.at("state/store/etcd.sock")}, Logger: zap.NewNop(), DialOptions: quickRedial}); err != nil {
		return err
	}
	defer func() { _ = s.store.Close() }()
	defer s.stopDaemon()
	if err = errors.Join(os.WriteFile(s.at("config.yml"), nil, 0o600), s.startDaemon()); err == nil {
		err = work(s)
	}
	if err != nil && s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return err
}

func (s *site) at(name string) string { return filepath.Join(s.dir, name) }

func writeLoginKey(path string) (gossh.PublicKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := gossh.MarshalPrivateKey(private, "")
	if err == nil {
		err = os.WriteFile(path, pem.EncodeToMemory(block), 0o600)
	}
	if err != nil {
		return nil, err
	}
	return gossh.NewPublicKey(public)
}

func (s *site) series(name, unit string) figure.Series {
	return figure.Series{Name: fmt.Sprintf("%d nodes, %s", len(s.Nodes), name), Unit: unit}
}

func (s *site) record(series *figure.Series, value float64) {
	series.Add(value)
	s.Logf("%s: %.4g %s", series.Name, value, series.Unit)
}

func (s *site) clusterFile() []byte {
	var file strings.Builder
	fmt.Fprintf(&file, "name: fleet\nkubernetes_version: %s\nservice_subnet: 10.96.0.0/16\n", s.kubernetes)
	fmt.Fprintf(&file, "artifacts: {directory: %q}\nssh: {key_files: [id_ed25519]}\n", s.artifacts)
	if *podNetworkFlag {
		file.WriteString("pod_network: {subnet: 10.128.0.0/9}\n")
	}
	file.WriteString("options:\n  kubelet:\n    in_place_update: true\n")
	fmt.Fprintf(&file, "    config: {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, maxPods: %d}\n", s.maxPods)
	file.WriteString("nodes:\n")
	for i, n := range s.Nodes {
		fmt.Fprintf(&file, "  - {address: %s, hostname: %s, user: root, control_plane: %t, labels: {topology.kubernetes.io/zone: rack-%d}}\n", n.Address, n.Name, i == 0, i/40)
	}
	return []byte(file.String())
}

// goal says when the clock stops.
type goal struct {
	// nodes must be done.
	nodes []*standin.Node
	// converged means that the controller must then say that nothing is left.
	converged bool
}

func (s *site) wholeCluster() goal { return goal{nodes: s.Nodes, converged: true} }

// change stores the cluster file, and returns how long it took to reach the goal.
func (s *site) change(work string, g goal, done func(*standin.Node) bool) (took time.Duration, err error) {
	if err := os.WriteFile(s.at("cluster.yml"), s.clusterFile(), 0o600); err != nil {
		return 0, err
	}
	defer s.profile(work)()
	began := time.Now()
	if _, err := s.ckecli("cluster", "set", s.at("cluster.yml")); err != nil {
		return 0, err
	}
	if err = s.awaitNodes(g.nodes, done); err == nil && g.converged {
		err = s.awaitConverged(time.Time{})
	}
	return time.Since(began), err
}

func (s *site) bootstrap(g goal) (time.Duration, error) {
	return s.change("bootstrap", g, func(n *standin.Node) bool { return n.Runs(workerServices...) })
}

func (s *site) awaitNodes(nodes []*standin.Node, done func(*standin.Node) bool) error {
	left, progressed, logged := slices.Clone(nodes), time.Now(), time.Now()
	for {
		before := len(left)
		switch left = slices.DeleteFunc(left, done); {
		case len(left) == 0:
			return nil
		case len(left) < before:
			progressed = time.Now()
		case time.Since(progressed) > patience:
			return s.stuck(fmt.Sprintf("%d nodes, such as %s, are not done", len(left), left[0].Name))
		}
		if time.Since(logged) > 15*time.Second {
			logged = time.Now()
			s.Logf("  %d nodes to go; %d changes so far", len(left), s.Changes())
		}
		if err := s.pause(pollPause); err != nil {
			return err
		}
	}
}

// awaitConverged waits for a pass that began after a time, and found nothing to do.
func (s *site) awaitConverged(after time.Time) error {
	return s.awaitStatus("the cluster has not converged", func(status slipway.ServerStatus) bool {
		return status.Phase == slipway.PhaseCompleted && status.Timestamp.After(after)
	})
}

// pause fails if the daemon or the stand-ins have.
func (s *site) pause(d time.Duration) error {
	if err := wait.Sleep(s.ctx, d); err != nil {
		return err
	}
	return s.daemon.check()
}
