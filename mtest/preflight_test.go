//go:build mtest

package mtest

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/lab"
)

// The kernel is shared, so swap is only a file laid over the host's /proc/swaps, which is what the kubelet reads.
const pretendSwap = `printf 'Filename Type Size Used Priority\n/swapfile file 1048572 0 -2\n' > /run/swaps; mount --bind /run/swaps /proc/swaps`

const swapAtBoot = `cat > /etc/systemd/system/pretend-swap.service <<EOF
[Unit]
DefaultDependencies=no
Before=sysinit.target
[Service]
Type=oneshot
ExecStart=/bin/sh /usr/local/bin/pretend-swap
[Install]
WantedBy=sysinit.target
EOF
systemctl enable pretend-swap`

// The second card leads nowhere.
const defaultRouteElsewhere = `ip link add side0 type veth peer name side1; ip link set side0 up; ip link set side1 up
	ip address add 192.0.2.7/24 dev side0
	ip route add 172.30.0.0/16 $(ip route show default | cut -d' ' -f2-5); ip route replace default via 192.0.2.1 dev side0`

// On cgroup v1 Slipway would choose cgroupfs.
const containerdWithSystemdDriver = `mkdir -p /etc/containerd; cat > /etc/containerd/config.toml <<EOF
version = 3
[plugins."io.containerd.cri.v1.images".pinned_images]
sandbox = "slipway.invalid/pause:1"
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
disable_hugetlb_controller = true
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
SystemdCgroup = true
EOF
systemd-run -u containerd -p Type=notify -p Delegate=yes -p KillMode=process containerd`

func TestPreflightAndOddHosts(t *testing.T) {
	// w1 is Debian 13, and gets containerd 2 by hand. w2 has Debian 12's containerd 1.6.
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 2, Debian12: []string{"cp1", "w2"}, OwnContainerd: []string{"w2"}})

	s.step("plain hosts", func(s *scenario) {
		s.figure("preflight", func() { s.wantText(s.run("ckecli", "preflight", s.save()), "Checked 3 hosts: 0 errors") })
	})

	s.step("every fault is listed, and stops apply", func(s *scenario) {
		s.on("cp1", `systemd-run -u squatter -p Type=notify /usr/sbin/sshd -D -p 6443 -o PidFile=none
			mkdir -p /opt/cni; mount -t tmpfs -o noexec none /opt/cni`)
		s.on("w1", `mkdir /var/lib/kubelet; mount -t tmpfs -o size=8m none /var/lib/kubelet; mv /usr/sbin/iptables /usr/sbin/iptables.away
			nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; }; add rule inet wall in tcp dport 10250 drop'`)
		// This is how Debian ships it.
		s.on("w2", `printf '[plugins."io.containerd.grpc.v1.cri".cni]\nbin_dir = "/usr/lib/cni"\n' >> /etc/containerd/config.toml`)
		faults := []string{
			"port 6443/tcp, but sshd listens", "/opt/cni/bin is mounted noexec", "/var/lib/kubelet has 8 MiB free", "iptables is missing",
			"looks for CNI plugins in /usr/lib/cni",
			fmt.Sprintf("w1 (%s): reachability: cp1 cannot reach %[1]s on port 10250", s.address("w1")),
		}
		text := s.refused("ckecli", "preflight", s.save())
		s.Log(text)
		s.wantText(text, faults...)
		s.wantText(s.refused("ckecli", s.applyArgs()...), faults[0], faults[1], "nothing was changed", "--skip-preflight")
		s.wantText(s.refused("ckecli", "plan"), "no cluster is stored")
		s.on("w2", "sed -i s,/usr/lib/cni,/opt/cni/bin, /etc/containerd/config.toml; systemctl restart containerd")
		s.on("cp1", "systemctl stop squatter; umount /opt/cni")
		s.on("w1", "umount /var/lib/kubelet; mv /usr/sbin/iptables.away /usr/sbin/iptables")
		s.wantUntouched("cp1")
		s.wantUntouched("w1")
	})

	s.step("odd hosts make a cluster, once a full disk has room", func(s *scenario) {
		s.on("cp1", pretendSwap+"\n"+defaultRouteElsewhere+"\necho nameserver 127.0.0.53 > /etc/resolv.conf")
		for _, name := range []string{"containerd", "containerd-shim-runc-v2", "runc"} {
			s.copyTo("w1", s.program(name), "/usr/bin/"+name)
		}
		s.on("w1", defaultRouteElsewhere+"\n: > /etc/resolv.conf\n"+containerdWithSystemdDriver)
		s.on("w1", "mount -t tmpfs -o size=64m none /opt/slipway")
		s.wantText(s.refused("ckecli", s.applyArgs()...), "cannot reach", "pods will resolve only cluster names", "stored cluster", "no space left", "free some space for /opt/slipway")
		s.eventually("no half-written file stays", func() error {
			partial, err := s.tryOn("w1", "find /opt/slipway -name '*.partial-*'")
			return unless(err == nil && partial == "", "found %q (%v)", partial, err)
		})
		s.on("w1", "mount -o remount,size=6g /opt/slipway")
		s.apply()
		s.on("w1", "nft delete table inet wall")
		s.wantNodesReady()
		s.wantPodsTalk("w1", "cp1")
	})

	s.step("the declared addresses are used", func(s *scenario) {
		for _, host := range s.hosts() {
			node, err := s.api().Nodes().Get(s.Context(), host, metav1.GetOptions{})
			s.must(err)
			if addresses := fmt.Sprint(node.Status.Addresses); !strings.Contains(addresses, s.address(host)) || strings.Contains(addresses, "192.0.2.") {
				s.Errorf("%s has the addresses %s", host, addresses)
			}
		}
		s.wantText(s.on("w1", "iptables-save -t nat | grep default/kubernetes"), s.address("cp1")+":6443")
	})

	s.step("the kubelet follows the host's cgroup driver", func(s *scenario) {
		s.wantText(s.on("w1", "cat /etc/kubernetes/kubelet/config.yml"), "cgroupfs")
		s.wantText(s.on("w1", "systemctl list-units --no-legend 'kubepods*' 'cri-containerd-*'"), "kubepods.slice", "cri-containerd-")
	})

	s.step("Debian 12 and 13 mix", func(s *scenario) {
		for host, want := range map[string][]string{"cp1": {"bookworm", "containerd://2."}, "w1": {"trixie"}, "w2": {"bookworm", "containerd://1.6."}} {
			node, err := s.api().Nodes().Get(s.Context(), host, metav1.GetOptions{})
			s.must(err)
			s.wantText(node.Status.NodeInfo.OSImage+" "+node.Status.NodeInfo.ContainerRuntimeVersion, want...)
		}
		s.run("kubectl", "delete", "deployment", "web", "client", "--cascade=foreground")
		s.wantPodsTalk("cp1", "w2") // This client's host has only 127.0.0.53.
	})

	s.step("the cluster's own ports are no finding", func(s *scenario) {
		text := s.run("ckecli", "preflight")
		if strings.Contains(text, ": ports: ") {
			s.Fatal(text)
		}
		if text := s.apply(); strings.Contains(text, "remedy:") {
			s.Fatalf("a second apply checked the hosts again:\n%s", text)
		}
	})

	s.step("swap appears at a reboot", func(s *scenario) {
		s.on("w2", "cat > /usr/local/bin/pretend-swap <<'EOF'\n"+pretendSwap+"\nEOF\n"+swapAtBoot)
		s.must(s.lab.Reboot(s.Context(), "w2"))
		s.wantText(s.on("w2", "cat /proc/swaps"), "/swapfile")
		s.eventually("the kubelet runs", func() error {
			_, err := s.tryOn("w2", "curl -fsS http://127.0.0.1:10248/healthz")
			return err
		})
	})

	s.step("forwarding is back after a reboot", func(s *scenario) {
		s.wantText(s.on("cp1", "cat /etc/modules-load.d/cke-*.conf"), "br_netfilter", "overlay", "nf_conntrack")
		s.on("cp1", "echo net.ipv4.ip_forward=0 > /etc/sysctl.d/99-sysctl.conf")
		s.must(s.lab.Reboot(s.Context(), "cp1"))
		s.eventually("the sysctls are set", func() error {
			values, err := s.tryOn("cp1", "sysctl -n net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables")
			return unless(values == "1\n1", "they are %q (%v)", values, err)
		})
	})

	s.step("reset ends the pods, and leaves Debian's containerd", func(s *scenario) {
		s.eventually("w2 runs its pod", func() error {
			_, err := s.tryOn("w2", "pgrep httpd")
			return err
		})
		s.run("ckecli", "reset", "--yes")
		s.wantUntouched("cp1")
		s.on("w2", "systemctl is-active containerd; if pgrep -l 'kube|httpd|containerd-shim'; then exit 1; fi")
	})
}
