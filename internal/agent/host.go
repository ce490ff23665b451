package agent

import (
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/agentapi"
)

func (m *machine) host() agentapi.Host {
	const controllers = "/sys/fs/cgroup/cgroup.controllers"
	// systemd leaves the folder behind, empty, where it could not mount the controller.
	const hugetlbV1 = "/sys/fs/cgroup/hugetlb/cgroup.procs"
	host := agentapi.Host{
		Arch:          runtime.GOARCH,
		BootID:        strings.TrimSpace(m.read("/proc/sys/kernel/random/boot_id")),
		CgroupV2:      m.exists(controllers),
		NoHugetlb:     !m.exists(hugetlbV1) && !slices.Contains(strings.Fields(m.read(controllers)), "hugetlb"),
		NoSysResource: m.lacksSysResource(),
	}
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"} {
		servers := nameservers(m.read(path))
		if len(servers) > 0 && !slices.Contains(servers, "127.0.0.53") && !slices.Contains(servers, "127.0.0.54") {
			host.ResolvConf, host.Nameservers = path, servers
			break
		}
	}
	return host
}

func nameservers(resolvConf string) []string {
	var servers []string
	for line := range strings.Lines(resolvConf) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "nameserver" {
			if _, err := netip.ParseAddr(fields[1]); err == nil {
				servers = append(servers, fields[1])
			}
		}
	}
	return servers
}

// lacksSysResource asks about PID 1, whose capabilities the services get.
func (m *machine) lacksSysResource() bool {
	// In a user namespace the capability is there, but does not raise limits.
	if mapped := strings.Fields(m.read("/proc/1/uid_map")); len(mapped) >= 3 && mapped[2] != "4294967295" {
		return true
	}
	for line := range strings.Lines(m.read("/proc/1/status")) {
		if value, ok := strings.CutPrefix(line, "CapEff:"); ok {
			bits, err := strconv.ParseUint(strings.TrimSpace(value), 16, 64)
			return err == nil && bits&(1<<unix.CAP_SYS_RESOURCE) == 0
		}
	}
	return false
}

// uptime counts from the start of PID 1, since a host that is a container shares an older kernel.
func (m *machine) uptime() time.Duration {
	const startField, tick = 22, 10 * time.Millisecond
	return clock(unix.CLOCK_BOOTTIME) - time.Duration(m.processField(1, startField))*tick
}

// processField returns a numeric field of /proc/PID/stat, numbered as in proc(5), or 0.
func (m *machine) processField(pid, field int) int64 {
	stat := m.read("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]) // The second field may hold anything.
	if len(fields) <= field-3 {
		return 0
	}
	value, _ := strconv.ParseInt(fields[field-3], 10, 64)
	return value
}

// executables maps each living process to the file that it runs.
func (m *machine) executables() map[int]string {
	executables := map[int]string{}
	names, _ := m.list("/proc")
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if executable, err := os.Readlink(m.at("/proc", name, "exe")); err == nil {
				executables[pid] = executable
			}
		}
	}
	return executables
}
