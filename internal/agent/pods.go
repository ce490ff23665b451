package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	kubeletRoot      = "/var/lib/kubelet"
	containerdRoot   = "/var/lib/containerd"
	containerdState  = "/run/containerd"
	containerdSocket = containerdState + "/containerd.sock"
	netnsDir         = "/run/netns"
)

// endPods kills every pod and unmounts what pods had mounted. kubelet and Slipway's runtime must have stopped.
func (a *agent) endPods(ctx context.Context) error {
	dying, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var left []int
	err := poll(dying, 50*time.Millisecond, func() (bool, error) {
		err := a.fence.change(ctx, func() error {
			left = a.podProcesses()
			for _, pid := range left {
				_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended meanwhile.
			}
			return nil
		})
		return len(left) == 0, err
	})
	if err != nil {
		return fmt.Errorf("end the pods' processes %v: %w", left[:min(len(left), 10)], err)
	}
	return a.fence.change(ctx, func() error {
		_ = a.systemd.stop(ctx, "kubepods.slice") // Only the systemd cgroup driver makes one.
		for _, cgroup := range slices.Backward(a.podCgroups()) {
			_ = syscall.Rmdir(cgroup) // An empty cgroup that stays does no harm.
		}
		errs := []error{a.unmountUnder(kubeletRoot, ""), a.unmountUnder(netnsDir, "cni-")}
		namespaces, _ := filepath.Glob(a.at(netnsDir, "cni-*"))
		for _, namespace := range namespaces {
			errs = append(errs, os.Remove(namespace))
		}
		if a.ownsContainerd() {
			errs = append(errs, a.unmountUnder(containerdState, ""), a.unmountUnder(containerdRoot, ""))
		}
		return errors.Join(errs...)
	})
}

// ownsContainerd reports, once Slipway's runtime has stopped, whether containerd's folders are Slipway's to clear.
func (m *machine) ownsContainerd() bool {
	return m.footprint().Runtime && !m.answers(containerdSocket)
}

// podCgroups lists kubelet's cgroups in every hierarchy, parents first, as paths for the operating system.
func (m *machine) podCgroups() []string {
	var cgroups []string
	for _, pattern := range []string{"kubepods", "kubepods.slice", "*/kubepods", "*/kubepods.slice"} {
		tops, _ := filepath.Glob(m.at("/sys/fs/cgroup", pattern))
		for _, top := range tops {
			_ = filepath.WalkDir(top, func(dir string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					cgroups = append(cgroups, dir)
				}
				return nil
			})
		}
	}
	return cgroups
}

// podProcesses lists the processes in kubelet's cgroups, the shims that Slipway installed, and their children.
func (m *machine) podProcesses() []int {
	const parentField = 4
	executables := m.executables()
	isShim := func(pid int) bool {
		executable := executables[pid]
		return strings.Contains(executable, pushedDir+"/") && strings.HasPrefix(path.Base(executable), "containerd-shim")
	}
	found := map[int]bool{}
	for pid := range executables {
		if isShim(pid) || isShim(int(m.processField(pid, parentField))) {
			found[pid] = true
		}
	}
	for _, cgroup := range m.podCgroups() {
		members, _ := os.ReadFile(filepath.Join(cgroup, "cgroup.procs"))
		for member := range strings.FieldsSeq(string(members)) {
			if pid, err := strconv.Atoi(member); err == nil && pid > 1 {
				found[pid] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// endHostPods has the host's own containerd end Kubernetes' containers, so that its shims go too.
// It is a courtesy: endPods kills whatever is left, under any runtime.
func (m *machine) endHostPods(ctx context.Context, socket string) {
	programs, _ := m.pushedPrograms()
	i := slices.IndexFunc(programs, func(p string) bool { return path.Base(p) == "ctr" })
	if i < 0 || !m.answers(socket) {
		return
	}
	ctr := func(args ...string) (string, error) {
		return m.run(ctx, m.at(programs[i]), append([]string{"--address", m.at(socket), "--namespace", "k8s.io", "tasks"}, args...)...)
	}
	tasks, err := ctr("list", "--quiet")
	if ids := strings.Fields(tasks); err == nil && len(ids) > 0 {
		_, err = ctr(append([]string{"delete", "--force"}, ids...)...)
	}
	if err != nil {
		m.log.Warn("the host's runtime did not end all pods", "error", err)
	}
}
