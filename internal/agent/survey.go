package agent

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

var (
	systemdVersion = regexp.MustCompile(`^systemd (\d+)`)
	memTotal       = regexp.MustCompile(`(?m)^MemTotal:\s+(\d+) kB`)
	swapInFstab    = regexp.MustCompile(`(?m)^[ \t]*[^#\s]\S*[ \t]+\S+[ \t]+swap\b.*`)
	ufwEnabled     = regexp.MustCompile(`(?m)^ENABLED="?yes`)
)

// survey only reads.
func (m *machine) survey(ctx context.Context, request agentapi.Survey) *agentapi.Facts {
	facts := &agentapi.Facts{Clock: time.Now()}
	var peers sync.WaitGroup
	peers.Go(func() { facts.Unreached = unreached(ctx, request.Peers) })

	facts.Hostname = strings.TrimSpace(m.read("/proc/sys/kernel/hostname"))
	facts.Addresses = ownAddresses()
	version, _ := m.run(ctx, "systemctl", "--version")
	facts.SystemdVersion = int(firstNumber(systemdVersion, version))
	facts.Controllers = m.cgroupControllers()
	facts.MissingModules = slices.DeleteFunc(request.Modules, func(name string) bool { return m.offersModule(ctx, name) })
	facts.MissingPrograms = slices.DeleteFunc(request.Programs, m.hasCommand)
	for _, path := range request.Folders {
		if folder, err := m.folder(path); err == nil {
			facts.Folders = append(facts.Folders, folder)
		}
	}
	facts.MemoryBytes = uint64(firstNumber(memTotal, m.read("/proc/meminfo"))) << 10
	facts.Listeners = m.listeners(request.Ports)
	facts.Swap = strings.Count(m.read("/proc/swaps"), "\n") > 1 ||
		slices.ContainsFunc(swapInFstab.FindAllString(m.read("/etc/fstab"), -1), func(line string) bool { return !strings.Contains(line, "noauto") })
	units, err := m.systemd.units(ctx, []string{"firewalld.service", "ufw.service"})
	if err != nil {
		facts.SystemdFault = err.Error()
	}
	facts.Firewalld = units["firewalld.service"].Active == "active"
	// ufw's unit is active even while the firewall is off.
	facts.UFW = units["ufw.service"].Loaded && ufwEnabled.MatchString(m.read("/etc/ufw/ufw.conf"))
	facts.SELinuxEnforcing = strings.TrimSpace(m.read("/sys/fs/selinux/enforce")) == "1"
	facts.Runtime = m.hostRuntime(ctx, request.CRISocket)

	peers.Wait()
	facts.Took = time.Since(facts.Clock)
	return facts
}

// firstNumber is the pattern's first group, or 0.
func firstNumber(pattern *regexp.Regexp, text string) (number int64) {
	if match := pattern.FindStringSubmatch(text); match != nil {
		number, _ = strconv.ParseInt(match[1], 10, 64)
	}
	return number
}

func ownAddresses() (addresses []netip.Addr) {
	for _, prefix := range assignedAddresses() {
		if !prefix.Addr().IsLinkLocalUnicast() {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses
}

func (m *machine) cgroupControllers() (names []string) {
	if unified := "/sys/fs/cgroup/cgroup.controllers"; m.exists(unified) {
		return strings.Fields(m.read(unified))
	}
	mounted, _ := m.list("/sys/fs/cgroup")
	for _, name := range mounted {
		if m.exists("/sys/fs/cgroup/" + name + "/cgroup.procs") {
			names = append(names, strings.Split(name, ",")...)
		}
	}
	return names
}

// offersModule reports whether a module is built in, loaded, or could be loaded.
func (m *machine) offersModule(ctx context.Context, name string) bool {
	// A built-in module shows in /sys/module only if it has parameters.
	if m.exists("/sys/module/"+name) || name == "br_netfilter" && m.exists("/proc/sys/net/bridge/bridge-nf-call-iptables") {
		return true
	}
	_, err := m.run(ctx, "modprobe", "--dry-run", name)
	return err == nil
}

// hasCommand looks where the services will, not where the login does.
func (m *machine) hasCommand(name string) bool {
	return slices.ContainsFunc(filepath.SplitList(unitfile.Path), func(dir string) bool {
		_, err := os.Stat(m.at(dir, name))
		return err == nil
	})
}

func (m *machine) folder(path string) (agentapi.Folder, error) {
	nearest := filepath.Join("/", path)
	var file unix.Stat_t
	for unix.Stat(m.at(nearest), &file) != nil && nearest != "/" {
		nearest = filepath.Dir(nearest)
	}
	var system unix.Statfs_t
	err := unix.Statfs(m.at(nearest), &system)
	return agentapi.Folder{
		Path: path, Device: file.Dev, FreeBytes: system.Bavail * uint64(system.Bsize),
		NoExec: system.Flags&unix.ST_NOEXEC != 0, ReadOnly: system.Flags&unix.ST_RDONLY != 0,
	}, err
}

func (m *machine) hostRuntime(ctx context.Context, socket string) *agentapi.HostRuntime {
	if m.exists(recordPath(service.Containerd)) || !m.answers(socket) {
		return nil
	}
	found := &agentapi.HostRuntime{LacksCRI: m.lacksCRI(ctx, socket), StrayPluginDir: m.strayPluginDir(ctx)}
	found.UntoldDriver, _ = m.untoldDriver(ctx, socket) // What stays unknown is no finding.
	return found
}
