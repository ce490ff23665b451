package standin

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	// startTime is how long a service takes to become healthy.
	startTime = 100 * time.Millisecond
	// holdTime stands for the hold of a health wait, however long the controller wants it.
	holdTime = 400 * time.Millisecond
)

// Node is one stand-in.
type Node struct {
	Name    string
	Address netip.Addr

	fleet     *Fleet
	sshConfig *gossh.ServerConfig
	hang      atomic.Int32
	cables    sync.Map

	mu        sync.Mutex
	clusterID string
	report    agentapi.Report
	serial    uint64
	// outdated is closed at the next change of the report.
	outdated chan struct{}
	keys     map[string]*ecdsa.PrivateKey
	kubelet  kubelet
}

func newNode(f *Fleet, name string, address netip.Addr) *Node {
	return &Node{
		Name: name, Address: address, fleet: f, sshConfig: newSSHConfig(f.options.Login),
		serial: 1, outdated: make(chan struct{}), keys: map[string]*ecdsa.PrivateKey{},
		report: agentapi.Report{Programs: f.programs, Services: map[service.Name]service.Status{}, Host: agentapi.Host{
			Arch: runtime.GOARCH, BootID: rand.Text(), CgroupV2: true, ResolvConf: "/etc/resolv.conf", Nameservers: []string{"192.0.2.53"},
		}},
	}
}

// Runs reports whether the services are healthy and confirmed.
func (n *Node) Runs(names ...service.Name) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, name := range names {
		if status := n.report.Services[name]; !status.Healthy || !status.Confirmed {
			return false
		}
	}
	return true
}

// KubeletHas reports whether the kubelet was started with a text in one of its files, and then confirmed.
func (n *Node) KubeletHas(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.report.Services[service.Kubelet].Confirmed && strings.Contains(n.kubelet.settings, text)
}

// Repeat sends the node's report again as if it were news, which wakes the controller and gives it nothing to do.
func (n *Node) Repeat() {
	_ = n.edit(func() error { return nil })
}

func (n *Node) look() (_ *agentwire.Snapshot, outdated <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	snapshot := &agentwire.Snapshot{Serial: n.serial, Uptime: time.Hour, Report: n.report}
	snapshot.Report.Services = maps.Clone(n.report.Services)
	return snapshot, n.outdated
}

// edit makes a change under the mutex, and announces it.
func (n *Node) edit(change func() error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.serial++
	close(n.outdated)
	n.outdated = make(chan struct{})
	return change()
}

func (n *Node) await(ctx context.Context, request agentapi.Await) error {
	for {
		snapshot, outdated := n.look()
		if snapshot.Report.Services[request.Service].Healthy {
			break
		}
		select {
		case <-outdated:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if request.Hold == 0 {
		return nil
	}
	if err := wait.Sleep(ctx, holdTime); err != nil {
		return err
	}
	if request.Service == service.Kubelet {
		n.background(func() error { return n.renewLeaseUntilConfirmed(ctx) })
	}
	return nil
}

// background runs work whose failure ends the benchmark.
func (n *Node) background(work func() error) {
	n.fleet.workers.Go(func() {
		if err := work(); err != nil {
			n.fleet.fail(fmt.Errorf("stand-in %s: %w", n.Name, err))
		}
	})
}

// The methods below need the mutex held.

func (n *Node) ensure(request agentapi.Ensure) (err error) {
	spec, hashes := request.Spec, request.Spec.Hashes()
	if !n.report.Claimed {
		return errors.New("no cluster has claimed the node")
	}
	status, installed := n.report.Services[spec.Name]
	if status.Certificates, err = n.certificates(request, status.Certificates); err != nil {
		return err
	}
	if isReal(spec.Name) {
		if err := n.writeFiles(request); err != nil {
			return err
		}
	}
	status.RestartPending = status.RestartPending || hashes.Restart != status.Hashes.Restart
	status.Generation, status.Hashes, status.Version, status.Digest = spec.Generation, hashes, spec.Programs[0].Version, spec.Programs[0].Digest
	if status.Confirmed = status.ProvenHash == hashes.Restart; status.Confirmed {
		status.Proven = spec.Generation
	}
	if !installed || request.Restart {
		status.State, status.Healthy, status.RestartPending, status.Message = service.Running, false, false, "it is starting"
		n.start(spec, installed)
	}
	n.report.Services[spec.Name] = status
	return nil
}

func (n *Node) start(spec service.Spec, again bool) {
	if spec.Name == service.Kubelet {
		n.noteKubeletStart(spec, again)
	}
	n.background(func() error {
		if err := n.comeUp(spec, again); err != nil {
			return fmt.Errorf("start %s: %w", spec.Name, err)
		}
		return n.edit(func() error {
			status := n.report.Services[spec.Name]
			status.Healthy, status.Message = true, ""
			n.report.Services[spec.Name] = status
			if spec.Name == service.Etcd {
				n.report.EtcdData = []string{path.Base(spec.Dirs[0].Path)}
			}
			return nil
		})
	})
}

func (n *Node) confirm(name service.Name, restartHash string) error {
	status := n.report.Services[name]
	if status.Hashes.Restart != restartHash {
		return fmt.Errorf("%s was changed before it could be confirmed", name.Unit())
	}
	status.Proven, status.ProvenHash, status.Confirmed = status.Generation, restartHash, true
	n.report.Services[name] = status
	if name == service.Kubelet && n.kubelet.moving {
		n.kubelet.moving = false
		n.fleet.moves.add(-1)
	}
	return nil
}
