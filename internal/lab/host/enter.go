package host

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/lab/cgroup"
)

// Enter runs a command as root, with the caller's standard streams, in the host whose systemd is
// initPID. It returns the exit code as a shell would. The calling process joins the host's cgroup
// and one of its threads the host's namespaces, so the caller should exit afterwards.
func Enter(initPID int, group cgroup.Group, argv []string) (int, error) {
	tracking, limiting := group.Split()
	if err := append(tracking.Child("init.scope"), limiting...).Add(os.Getpid()); err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	defer signal.Stop(signals)

	runtime.LockOSThread()
	if err := joinNamespaces(initPID); err != nil {
		return 0, err
	}
	if err := restrictThread(); err != nil {
		return 0, err
	}
	// Go's own Pdeathsig takes a parent in another PID namespace for dead.
	cmd := exec.Command("/usr/bin/setpriv", append([]string{"--pdeathsig", "KILL", "--"}, argv...)...)
	cmd.Env = []string{searchPath, "HOME=/root", "USER=root", "LANG=C.UTF-8", "TERM=" + os.Getenv("TERM")}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case received := <-signals:
			_ = cmd.Process.Signal(received)
		case err := <-done:
			exit, ok := errors.AsType[*exec.ExitError](err)
			if !ok {
				return 0, err
			}
			if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return exit.ExitCode(), nil
		}
	}
}

func joinNamespaces(pid int) error {
	// A thread that shares its root folder with others may not change its mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return fmt.Errorf("unshare the root folder: %w", err)
	}
	unix.Umask(0o022)
	for _, kind := range []string{"cgroup", "ipc", "uts", "net", "pid", "mnt"} { // mnt hides /proc, so it is last.
		if err := JoinNamespace(pid, kind); err != nil {
			return err
		}
	}
	return nil
}

// JoinNamespace moves the calling thread, which must be locked, into one namespace of a process.
func JoinNamespace(pid int, kind string) error {
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := unix.Setns(int(file.Fd()), 0); err != nil {
		return fmt.Errorf("join %s: %w", file.Name(), err)
	}
	return nil
}
