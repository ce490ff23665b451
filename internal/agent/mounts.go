package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// mountsUnder returns dir with its links resolved, and the mount points strictly below it, each
// before its parent. All of these are paths for the operating system. A missing dir gives nothing.
func (m *machine) mountsUnder(dir string) (string, []string, error) {
	resolved, err := filepath.EvalSymlinks(m.at(dir))
	if isAbsent(err) {
		return "", nil, nil
	} else if err != nil {
		return "", nil, err
	}
	mounts, err := mountinfo.GetMounts(nil)
	var points []string
	for _, mount := range mounts {
		if point := strings.TrimSuffix(mount.Mountpoint, "//deleted"); strings.HasPrefix(point, resolved+"/") {
			points = append(points, point)
		}
	}
	slices.Sort(points)
	slices.Reverse(points)
	return resolved, points, err
}

// isRootOfItsOwn reports whether dir is a mount point or a link, as when an operator gave it a disk.
func (m *machine) isRootOfItsOwn(dir string) bool {
	_, linkErr := os.Readlink(m.at(dir))
	mounted, _ := mountinfo.Mounted(m.at(dir))
	return linkErr == nil || mounted
}

// unmountUnder unmounts what lies in dir and has a name that starts with prefix, but not dir itself.
func (m *machine) unmountUnder(dir, prefix string) error {
	resolved, points, err := m.mountsUnder(dir)
	errs := []error{err}
	for _, point := range points {
		if !strings.HasPrefix(point, resolved+"/"+prefix) {
			continue
		}
		// Detaching does not hang on a dead file server. A mount may also have gone with one of its peers.
		err := unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if err != nil && !errors.Is(err, unix.EINVAL) && !isAbsent(err) {
			errs = append(errs, fmt.Errorf("unmount %s: %w", point, err))
		}
	}
	return errors.Join(errs...)
}

// wipe deletes dir and all in it but the names to keep. It deletes nothing if something is mounted
// below dir, since that may be a user's data. A dir that is itself a mount point or a link is only emptied.
func (m *machine) wipe(dir string, keep ...string) error {
	resolved, points, err := m.mountsUnder(dir)
	if err != nil || resolved == "" {
		return err
	}
	for _, point := range points {
		if name, _, _ := strings.Cut(strings.TrimPrefix(point, resolved+"/"), "/"); !slices.Contains(keep, name) {
			return fmt.Errorf("%s was not deleted, since %s is mounted in it: unmount that and try again", dir, point)
		}
	}
	names, err := m.list(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !slices.Contains(keep, name) {
			if err := os.RemoveAll(filepath.Join(resolved, name)); err != nil {
				return err
			}
		}
	}
	m.deleteIfEmpty(dir)
	return nil
}

func (m *machine) deleteIfEmpty(dir string) { _ = unix.Rmdir(m.at(dir)) }
