package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Create makes the group if it is missing. Its parent must exist.
func (g Group) Create() error {
	for _, dir := range g {
		err := os.Mkdir(dir.Path, 0o755)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return fmt.Errorf("create a cgroup: %w", err)
		}
		if !slices.Contains(strings.Split(dir.Controllers, ","), "cpuset") {
			continue
		}
		// A new v1 cpuset is empty, and takes no process until it is filled.
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(filepath.Dir(dir.Path), name))
			if err != nil {
				return err
			}
			if err := write(dir.Path, name, string(value)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Add moves a process into the group, creating the group if need be.
func (g Group) Add(pid int) error {
	if err := g.Create(); err != nil {
		return err
	}
	for _, dir := range g {
		if err := write(dir.Path, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return fmt.Errorf("enter a cgroup: %w", err)
		}
	}
	return nil
}

// Delegate hands all of the group's v2 controllers to its children. The group itself must hold no process.
func (g Group) Delegate() error {
	if !g.Unified() {
		return nil
	}
	available, err := os.ReadFile(filepath.Join(g[0].Path, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for name := range strings.FieldsSeq(string(available)) {
		if err := write(g[0].Path, "cgroup.subtree_control", "+"+name); err != nil {
			return fmt.Errorf("delegate the %s controller: %w", name, err)
		}
	}
	return nil
}

// Remove kills every process in and beneath the group, except the caller, and deletes the group.
// A group that does not exist is no error.
func (g Group) Remove(ctx context.Context) error {
	for {
		var errs []error
		for _, dir := range g {
			errs = append(errs, dir.sweep(dir.Path))
		}
		err := errors.Join(errs...)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("processes outlive SIGKILL: %w", err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// sweep makes one attempt to empty and delete path. Only the deletion's verdict counts,
// because groups and processes vanish while it runs.
func (d Dir) sweep(path string) error {
	procs, _ := os.ReadFile(filepath.Join(path, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(procs)) {
		switch pid, _ := strconv.Atoi(field); {
		case pid == os.Getpid():
			_ = write(d.Mount, "cgroup.procs", field)
		case pid > 0: // Processes of other PID namespaces are listed as 0.
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	_ = write(path, "freezer.state", "THAWED") // On v1 a frozen process cannot die.
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = d.sweep(filepath.Join(path, entry.Name()))
		}
	}
	if err := unix.Rmdir(path); err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return nil
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
