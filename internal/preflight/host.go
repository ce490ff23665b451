package preflight

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/runtime"
)

const (
	mib, gib = 1 << 20, 1 << 30
	// oldestSystemd is the first with Type=exec.
	oldestSystemd = 240
)

// access reports whether there is any point in the other checks.
func (s *subject) access() bool {
	switch {
	case s.Err != nil:
		// Such an error reads "what is wrong: what to do".
		problem, remedy, found := strings.Cut(s.Err.Error(), ": ")
		if !found {
			remedy = "see docs/ssh.md for what a node needs"
		}
		s.find(Error, CheckAccess, remedy, "%s", problem)
	case s.Report.Occupant != "":
		s.find(Error, CheckAccess, "remove it with its own installer, or use another machine", "another Kubernetes lives on the machine: %s", s.Report.Occupant)
	case s.Report.Address != "" && s.Report.Address != s.node.Address:
		s.find(Error, CheckAccess, "list the machine once, under that address", "the machine is in the cluster already, as %s", s.Report.Address)
	default:
		return true
	}
	return false
}

func (s *subject) system() {
	if s.Facts.SystemdFault != "" {
		s.find(Error, "systemd", "boot the host with systemd as PID 1, and see `systemctl status`", "systemd does not answer: %s", s.Facts.SystemdFault)
	} else if version := s.Facts.SystemdVersion; version != 0 && version < oldestSystemd {
		s.find(Error, "systemd", "use a newer distribution", "systemd is version %d, and the units need %d", version, oldestSystemd)
	}
	if s.Facts.Swap && kubeletOf(s.cluster, s.node).FailSwapOn {
		s.find(Error, "swap", "drop failSwapOn from options.kubelet.config, or run `swapoff -a` and take swap out of /etc/fstab",
			"swap is on, now or after a reboot, and failSwapOn is true")
	}
}

func (s *subject) cgroups() {
	needed := []string{"cpu", "cpuset", "memory", "pids"}
	if missing := slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(s.Facts.Controllers, name) }); len(missing) > 0 {
		s.find(Error, "cgroups", "boot with cgroup_enable="+strings.Join(missing, " cgroup_enable=")+" on the kernel's command line",
			"the kubelet needs cgroup controllers that are off: %s", strings.Join(missing, ", "))
	}
	// From 1.35 on, the kubelet refuses v1 unless told otherwise.
	versions, _ := release.For(s.cluster.KubernetesVersion) // Validation has checked it.
	refuses := !strings.HasPrefix(versions.Kubernetes, "1.34.")
	if chosen := kubeletOf(s.cluster, s.node).FailCgroupV1; chosen != nil {
		refuses = *chosen
	}
	if refuses && !s.Report.Host.CgroupV2 {
		s.find(Error, "cgroups", "boot with systemd.unified_cgroup_hierarchy=1, or set failCgroupV1: false in options.kubelet.config",
			"the host has cgroup v1, on which the kubelet will not start")
	}
}

func (s *subject) software() {
	for _, name := range s.Facts.MissingModules {
		if name != "overlay" || s.Facts.Runtime == nil {
			s.find(Error, "modules", "install kmod and the modules of the running kernel; if the kernel was upgraded, reboot",
				"the kernel module %s is not loaded, and modprobe cannot load it", name)
		}
	}
	for _, name := range s.Facts.MissingPrograms {
		s.find(Error, "programs", "install the distribution's package that has "+name, "the program %s is missing", name)
	}
}

func (s *subject) disks() {
	measured := map[uint64]bool{}
	for _, f := range s.Facts.Folders {
		if f.ReadOnly {
			s.find(Error, "mounts", "mount a writable file system there", "%s is on a read-only file system", f.Path)
			continue
		}
		remount := "mount it with exec, also in /etc/fstab"
		if f.NoExec && (f.Path == service.ProgramRoot || f.Path == pluginDir) {
			s.find(Error, "mounts", remount, "%s is mounted noexec, and holds programs", f.Path)
		} else if f.NoExec && (f.Path == kubeletDir || f.Path == containerdDir) {
			s.find(Warning, "mounts", remount, "%s is mounted noexec, so pods may be unable to run what is stored there", f.Path)
		}
		if measured[f.Device] || f.Path == pluginDir || f.Path == unitDir {
			continue
		}
		measured[f.Device] = true
		if f.FreeBytes < 5*gib {
			severity := Warning
			if f.FreeBytes < gib && !s.Report.Claimed {
				severity = Error
			}
			s.find(severity, "disk", "free some space, or mount a larger disk there: a new node needs 1 GiB, and should have 5", "%s has %s free", f.Path, size(f.FreeBytes))
		}
	}
}

// memory allows for what the kernel keeps of a machine's nominal size.
func (s *subject) memory() {
	least, advised, nominal := uint64(400*mib), uint64(850*mib), "1 GiB"
	if s.node.ControlPlane {
		least, advised, nominal = 850*mib, 1700*mib, "2 GiB"
	}
	if have := s.Facts.MemoryBytes; have != 0 && have < advised {
		severity := Warning
		if have < least {
			severity = Error
		}
		s.find(severity, "memory", "give it at least "+nominal, "the host has %s of memory", size(have))
	}
}

func size(bytes uint64) string {
	if bytes < gib {
		return fmt.Sprintf("%d MiB", bytes/mib)
	}
	return fmt.Sprintf("%.1f GiB", float64(bytes)/gib)
}

// clock counts only the skew that a slow connection cannot explain.
func (s *subject) clock() {
	doubt := max(s.Answered.Sub(s.Asked)-s.Facts.Took, 0) / 2
	skew := s.Facts.Clock.Sub(s.Asked.Add(doubt))
	severity, direction := Warning, "ahead of"
	if skew < 0 {
		direction = "behind"
	}
	if certain := skew.Abs() - doubt; certain < 2*time.Second {
		return
	} else if certain >= time.Minute {
		severity = Error // Tokens are given a minute's leeway.
	}
	s.find(severity, "clock", "run `timedatectl set-ntp true` on whichever of the two is wrong",
		"the clock is %s %s that of the machine that runs ckecli", skew.Abs().Round(time.Second), direction)
}

func (s *subject) runtime() {
	theirs := s.Facts.Runtime
	if theirs == nil {
		return
	}
	if theirs.StrayPluginDir != "" {
		s.find(Error, "runtime", fmt.Sprintf("set bin_dir = %q in /etc/containerd/config.toml and restart containerd", pluginDir),
			"the host's containerd looks for CNI plugins in %s, which does not exist, so no pod would get a network", theirs.StrayPluginDir)
	}
	if theirs.LacksCRI {
		s.find(Error, "runtime", `take "cri" out of disabled_plugins in /etc/containerd/config.toml and restart containerd, or uninstall it`,
			"the host's containerd has its CRI plugin turned off, as Docker's does")
	} else if ours := runtime.ChosenCgroupDriver(s.cluster.Options.Kubelet); ours != "" && theirs.UntoldDriver != "" && theirs.UntoldDriver != ours {
		s.find(Error, "runtime", fmt.Sprintf("drop cgroupDriver from options.kubelet.config, upgrade to containerd 2, or set SystemdCgroup = %t in /etc/containerd/config.toml and restart it", ours == "systemd"),
			"the host's containerd 1 uses the cgroup driver %s and cannot tell the kubelet, which is set to use %s", theirs.UntoldDriver, ours)
	}
}
