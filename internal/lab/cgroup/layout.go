// Package cgroup gives a lab one group in every mounted hierarchy, on cgroup v1, hybrid and v2.
// It changes nothing outside that group, and Remove ends every process in it.
package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MountRoot is where Linux systems mount their hierarchies.
const MountRoot = "/sys/fs/cgroup"

// Dir is a group's folder in one hierarchy.
type Dir struct {
	// Mount is the hierarchy's mount point.
	Mount string `json:"mount"`
	// Controllers is a v1 hierarchy's list, such as "cpu,cpuacct". It is empty for v2.
	Controllers string `json:"controllers,omitempty"`
	// Path is the folder itself.
	Path string `json:"path"`
}

// Group is the same group in each hierarchy.
type Group []Dir

// Own returns the group of the calling process.
func Own() (Group, error) {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	group := parse(string(mounts), string(membership))
	if len(group) == 0 {
		return nil, errors.New("no cgroup hierarchy is mounted at " + MountRoot + ": the lab needs a writable one")
	}
	return group, nil
}

func parse(mountinfo, membership string) Group {
	var group Group
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		if dir, ok := locate(mountinfo, fields[1], fields[2]); ok {
			group = append(group, dir)
		}
	}
	return group
}

// locate finds the last mount, which hides earlier ones, of the hierarchy with these controllers.
func locate(mountinfo, controllers, path string) (dir Dir, found bool) {
	first, _, _ := strings.Cut(controllers, ",")
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, filesystem := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(filesystem) < 3 || !within(mount[4], MountRoot) || !within(path, mount[3]) {
			continue
		}
		v2 := filesystem[0] == "cgroup2" && controllers == ""
		v1 := filesystem[0] == "cgroup" && slices.Contains(strings.Split(filesystem[2], ","), first)
		if v1 || v2 {
			dir, found = Dir{mount[4], controllers, filepath.Join(mount[4], strings.TrimPrefix(path, mount[3]))}, true
		}
	}
	return dir, found
}

func within(path, parent string) bool {
	return path == parent || strings.HasPrefix(path, strings.TrimSuffix(parent, "/")+"/")
}

// Unified reports whether the machine runs on cgroup v2 alone.
func (g Group) Unified() bool {
	return len(g) == 1 && g[0].Controllers == "" && g[0].Mount == MountRoot
}

// Child names a group beneath g. It does not create it.
func (g Group) Child(name string) Group {
	child := slices.Clone(g)
	for i := range child {
		child[i].Path = filepath.Join(child[i].Path, name)
	}
	return child
}

// Split separates the hierarchies in which systemd tracks processes from those that only limit resources.
func (g Group) Split() (tracking, limiting Group) {
	for _, dir := range g {
		if dir.Controllers == "" || dir.Controllers == "name=systemd" {
			tracking = append(tracking, dir)
		} else {
			limiting = append(limiting, dir)
		}
	}
	return tracking, limiting
}

// Place chooses where the group called name goes, given the caller's own. If launcher is not
// empty, the group's first process must be started through that command, which creates the group.
//
// On v1 the place is beneath the caller. On v2 a group that holds processes cannot hand
// controllers down, so the place is a scope delegated by systemd, or else beneath the nearest
// ancestor that hands them down already.
func Place(own Group, name string) (group Group, launcher []string) {
	if !own.Unified() {
		return own.Child(name), nil
	}
	if _, err := os.Stat("/run/systemd/system"); err == nil {
		return Group{{Mount: MountRoot, Path: filepath.Join(MountRoot, "system.slice", name+".scope")}},
			[]string{"systemd-run", "--quiet", "--collect", "--scope", "--slice=system.slice", "--unit=" + name,
				"--property=Delegate=yes", "--property=TasksMax=infinity", "--"}
	}
	parent := own[0].Path
	for parent != MountRoot && len(missingFrom(filepath.Join(parent, "cgroup.subtree_control"))) > 0 {
		parent = filepath.Dir(parent)
	}
	return Group{{Mount: MountRoot, Path: filepath.Join(parent, name)}}, nil
}

// MissingControllers lists the v2 controllers that kubelet needs and g lacks.
func (g Group) MissingControllers() []string {
	if !g.Unified() {
		return nil
	}
	return missingFrom(filepath.Join(g[0].Path, "cgroup.controllers"))
}

func missingFrom(file string) []string {
	content, _ := os.ReadFile(file) // An unreadable list offers nothing.
	have := strings.Fields(string(content))
	return slices.DeleteFunc([]string{"cpu", "cpuset", "memory", "pids"}, func(name string) bool {
		return slices.Contains(have, name)
	})
}
