package agent

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/slipway-k8s/slipway/internal/cri"
)

const kubeletConfig = "/etc/kubernetes/kubelet/config.yml"

func (m *machine) callCRI(ctx context.Context, socket, method string, message ...byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return cri.Call(ctx, m.at(socket), "RuntimeService/"+method, message)
}

// lacksCRI reports whether the runtime at a socket says that it does not serve Kubernetes, as Docker's containerd does.
func (m *machine) lacksCRI(ctx context.Context, socket string) bool {
	_, err := m.callCRI(ctx, socket, "Version")
	return errors.Is(err, cri.ErrUnimplemented)
}

// untoldDriver finds the cgroup driver of a containerd 1. It is empty for a runtime that tells the kubelet by itself, or is no containerd.
func (m *machine) untoldDriver(ctx context.Context, socket string) (string, error) {
	if _, err := m.callCRI(ctx, socket, "RuntimeConfig"); !errors.Is(err, cri.ErrUnimplemented) {
		return "", err
	}
	const verboseField = 1
	status, err := m.callCRI(ctx, socket, "Status", cri.True(verboseField)...)
	return configuredDriver(cri.Info(status, "config")), err
}

// configuredDriver reads the driver of the default runtime from the configuration of containerd's CRI plugin.
func configuredDriver(text []byte) string {
	var config struct {
		SystemdCgroup bool // The older place of the setting.
		Containerd    struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ SystemdCgroup bool } }
		}
	}
	if json.Unmarshal(text, &config) != nil {
		return ""
	}
	switch chosen, found := config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName]; {
	case !found:
		return ""
	case chosen.Options.SystemdCgroup || config.SystemdCgroup:
		return "systemd"
	}
	return "cgroupfs"
}

// driverWatch follows the untold driver of the host's runtime, and asks once for each start of it.
type driverWatch struct {
	// socket is the one that has answered.
	socket os.FileInfo
	driver string
}

func (w *driverWatch) look(ctx context.Context, m *machine, socket string) string {
	now, err := os.Stat(m.at(socket))
	if err == nil && (w.socket == nil || !os.SameFile(w.socket, now) || !w.socket.ModTime().Equal(now.ModTime())) {
		if driver, err := m.untoldDriver(ctx, socket); err == nil {
			w.socket, w.driver = now, driver
		}
	}
	if w.socket != nil {
		return w.driver
	}
	// A runtime that is down, as just after a boot, is no reason to give the kubelet another driver.
	var installed struct{ CgroupDriver string }
	_ = json.Unmarshal([]byte(m.read(kubeletConfig)), &installed) // There may be no kubelet yet.
	return installed.CgroupDriver
}
