// Package image builds the Debian root folders that lab hosts share.
// An image is complete or absent, is built once however many ask at a time, and is never changed afterwards.
package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The login that every host offers.
const (
	User   = "ops"
	UserID = 1000
)

const unfinished = "unfinished"

// System says what an image holds. The zero value is plain Debian 13.
type System struct {
	// Debian12 is the older release, with fish to try as a login shell.
	Debian12 bool `json:"debian12,omitempty"`
	// Containerd adds Debian's package of it, which starts at boot.
	Containerd bool `json:"containerd,omitempty"`
}

func (s System) String() string {
	name := "Debian 13"
	if s.Debian12 {
		name = "Debian 12"
	}
	if s.Containerd {
		name += " with containerd"
	}
	return name
}

func (s System) recipe() []string {
	suite := "trixie"
	packages := "systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,iptables,nftables,conntrack,procps,kmod,curl,ca-certificates,busybox-static"
	if s.Debian12 {
		suite, packages = "bookworm", packages+",fish"
	}
	if s.Containerd {
		packages += ",containerd"
	}
	return []string{
		"--mode=root", "--variant=minbase", "--format=directory", "--include=" + packages,
		fmt.Sprintf(`--customize-hook=chroot "$1" useradd --create-home --shell /bin/bash --password '*' --uid %d %s`, UserID, User),
		`--customize-hook=rm -f "$1"/etc/ssh/ssh_host_* "$1"/var/lib/dbus/machine-id`,
		suite,
	}
}

// Ensure returns the image's folder beneath dir, and builds it first if it is missing.
func Ensure(ctx context.Context, dir string, system System, progress io.Writer) (string, error) {
	return Bootstrap(ctx, dir, "the host image of "+system.String(), system.recipe(), progress)
}

// Bootstrap is Ensure for any root folder. The recipe is mmdebstrap's arguments up to the suite, and what names the result in messages.
func Bootstrap(ctx context.Context, dir, what string, recipe []string, progress io.Writer) (string, error) {
	digest := sha256.Sum256([]byte(strings.Join(recipe, "\n")))
	path := filepath.Join(dir, fmt.Sprintf("%s-%x", runtime.GOARCH, digest[:6]))
	if exists(path) {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	_, _ = fmt.Fprintf(progress, "building %s, which is kept for next time\n", what)
	lock, err := tryLock(dir)
	for errors.Is(err, unix.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			return "", fmt.Errorf("wait for another build of %s: %w", what, ctx.Err())
		case <-time.After(200 * time.Millisecond):
		}
		lock, err = tryLock(dir)
	}
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if exists(path) {
		return path, nil
	}
	if err := installTools(ctx, progress); err != nil {
		return "", err
	}
	scratch := filepath.Join(dir, unfinished)
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o755)); err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // Tidy gets another try.
	target := filepath.Join(scratch, "root")
	if err := build(ctx, recipe, target, scratch); err != nil {
		return "", fmt.Errorf("build %s: %w", what, err)
	}
	if err := unix.Syncfs(int(lock.Fd())); err != nil {
		return "", fmt.Errorf("sync %s: %w", target, err)
	}
	return path, os.Rename(target, path)
}

// Tidy removes what a killed build left in dir. It leaves a running build alone.
func Tidy(dir string) error {
	lock, err := tryLock(dir)
	if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(filepath.Join(dir, unfinished)), lock.Close())
}

func build(ctx context.Context, recipe []string, target, scratch string) error {
	cmd := exec.CommandContext(ctx, "mmdebstrap", recipe...)
	cmd.Args = append(cmd.Args, target)
	if mirror := aptMirror(ctx); mirror != "" {
		cmd.Args = append(cmd.Args, mirror)
	}
	cmd.Env = append(aptProxy(ctx), os.Environ()...)
	cmd.Env = append(cmd.Env, "TMPDIR="+scratch)
	// In namespaces of its own, the build's processes and mounts end with the caller.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	runtime.LockOSThread() // Pdeathsig follows the thread.
	defer runtime.UnlockOSThread()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("mmdebstrap: %w; check that apt can reach a Debian mirror:\n%s", err, tail(output))
	}
	return nil
}

func tryLock(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), file.Close())
	}
	return file, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func tail(output []byte) []byte {
	return output[max(0, len(output)-2000):]
}
