package bootstrap

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/op/runtime"
)

const (
	hostBin = "/usr/local/bin"
	cniBin  = "/opt/cni/bin"
)

var (
	cniPlugins           = []string{"bridge", "host-local", "loopback", "portmap"}
	controlPlanePrograms = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
)

// files maps paths on a host to their content.
type files map[string]string

func (t *trial) write(ctx context.Context, h lab.Host, all files) error {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, content := range all {
		if err := w.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o600, Size: int64(len(content))}); err != nil {
			return err
		}
		if _, err := w.Write([]byte(content)); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	_, err := t.shell(ctx, h, &archive, "tar -xm -C /")
	return err
}

// copyProgram makes a real copy, so that no side's hosts share a program's pages.
func (t *trial) copyProgram(ctx context.Context, h lab.Host, from, to string) error {
	return t.feed(ctx, h, from, `mkdir -p "${1%/*}"; cat >"$1"; chmod 755 "$1"`, to)
}

func (t *trial) install(ctx context.Context, h lab.Host, dir string, programs ...string) error {
	for _, name := range programs {
		if err := t.copyProgram(ctx, h, t.Path(name), path.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func unit(command ...string) string {
	return "[Service]\nExecStart=" + strings.Join(command, " ") + "\nRestart=always\nRestartSec=1\nDelegate=yes\nKillMode=process\n"
}

func unitPath(name string) string { return "/etc/systemd/system/" + name + ".service" }

// cgroupDriver is the one that Slipway would choose.
func cgroupDriver() string {
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		return "systemd"
	}
	return "cgroupfs"
}

const containerdConfig = `version = 3
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = %q
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
disable_hugetlb_controller = true
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
SystemdCgroup = %t
`

// dnsUser is the user of Slipway's CoreDNS image.
const dnsUser = "65532:65532"

// preloadRuntime gives hosts what all preloaded sides start with: the CNI plugins, and a running
// containerd that holds the pause image and that of CoreDNS, which runs as user.
func (t *trial) preloadRuntime(ctx context.Context, hosts []lab.Host, user string) error {
	err := each(ctx, hosts, func(ctx context.Context, h lab.Host) error {
		if err := t.install(ctx, h, hostBin, "containerd", "containerd-shim-runc-v2", "ctr", "runc"); err != nil {
			return err
		}
		if err := t.install(ctx, h, cniBin, cniPlugins...); err != nil {
			return err
		}
		err := t.write(ctx, h, files{
			"/etc/containerd/config.toml": fmt.Sprintf(containerdConfig, runtime.PauseImage, cgroupDriver() == "systemd"),
			unitPath("containerd"):        unit(hostBin+"/containerd") + "Type=notify\n",
		})
		if err != nil {
			return err
		}
		return t.do(ctx, h, "systemctl daemon-reload; systemctl start containerd")
	})
	if err != nil {
		return err
	}
	return t.importImages(ctx, hosts, images.Spec{
		Name: runtime.PauseImage, Files: []images.File{{Path: "/cke-node", Source: filepath.Join(t.bin, "cke-node")}},
		Entrypoint: []string{"/cke-node"}, Cmd: []string{"pause"}, User: "65535:65535",
	}, images.Spec{
		Name: t.dnsImage(), Files: []images.File{{Path: "/coredns", Source: t.Path("coredns")}}, Entrypoint: []string{"/coredns"}, User: user,
	})
}

func (t *trial) dnsImage() string { return runtime.CoreDNSImage(t.Versions.CoreDNS) }

func (t *trial) importImages(ctx context.Context, hosts []lab.Host, specs ...images.Spec) error {
	for _, spec := range specs {
		var archive bytes.Buffer
		if err := images.Assemble(&archive, spec); err != nil {
			return err
		}
		err := each(ctx, hosts, func(ctx context.Context, h lab.Host) error {
			_, err := t.shell(ctx, h, bytes.NewReader(archive.Bytes()), "ctr --namespace k8s.io images import --local -")
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const bridgeConfig = `{"cniVersion": "1.0.0", "name": "bench", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "ipam": {"type": "host-local", "ranges": [[{"subnet": %q}]]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}
]}
`

// connectPods gives a baseline's host a finished pod network: a bridge, and a route to each other host's pods.
func (t *trial) connectPods(ctx context.Context, h lab.Host) error {
	podRange := func(h lab.Host) string { return fmt.Sprintf("10.244.%d.0/24", slices.Index(t.lab.Hosts, h)) }
	script := "sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1"
	// A DNS pod that starts before kube-proxy is told so at once. Else its first dial would hang for 30 s.
	script += "; ip rule add iif cni0 to " + serviceSubnet + " unreachable"
	for _, other := range t.lab.Hosts {
		if other != h {
			script += fmt.Sprintf("; ip route add %s via %s", podRange(other), other.Address)
		}
	}
	if err := t.write(ctx, h, files{"/etc/cni/net.d/10-bench.conflist": fmt.Sprintf(bridgeConfig, podRange(h))}); err != nil {
		return err
	}
	return t.do(ctx, h, script)
}

// kubeletConfig holds what the lab's cluster.yml sets, since the kernel and the disk are shared.
func kubeletConfig() string {
	return `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: ` + cgroupDriver() + `
failCgroupV1: false
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%, imagefs.inodesFree: 0%}
`
}

// proxyConfig keeps kube-proxy from sizing the machine's connection table.
const proxyConfig = `apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
`
