package lab

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/lab/host"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	verbTimeout     = 3 * time.Minute
	shutdownTimeout = time.Minute
	// rebootSignal is SIGRTMIN+5 as glibc counts, on which systemd starts reboot.target.
	rebootSignal = syscall.Signal(39)
)

var errOff = errors.New("it is off; power it on with `cke-lab start`")

// machine is the keeper's hold on one host.
type machine struct {
	Host
	lab *Lab

	mu      sync.Mutex // Held while power or cable change, but not while a host starts or stops its services.
	current *boot      // Nil while off.
	cut     bool
	console string
}

// boot is one life of a host's first process.
type boot struct {
	process *os.Process
	ended   chan struct{}
	restart bool // Whether the host asked to boot again. Set before ended is closed.
}

// apply carries out a verb. Only verbFind returns a PID.
func (m *machine) apply(ctx context.Context, v verb) (pid int, err error) {
	switch v {
	case verbStop:
		return 0, m.locked(func() error { return m.powerOff(ctx) })
	case verbCut, verbHeal:
		return 0, m.locked(func() error { return m.setCable(ctx, v == verbHeal) })
	case verbFind:
		err = m.locked(func() error {
			if m.current == nil {
				return errOff
			}
			pid = m.current.process.Pid
			return nil
		})
		return pid, err
	case verbStart:
		err = m.locked(func() error { return m.powerOn(ctx) })
	case verbWipe:
		err = m.locked(func() error { return m.reinstall(ctx) })
	case verbReboot:
		err = m.reboot(ctx)
	default:
		err = fmt.Errorf("this lab's keeper does not know %q", v)
	}
	if err != nil {
		return 0, err
	}
	if err := m.awaitLogin(ctx); err != nil {
		return 0, fmt.Errorf("%w; its console ends with:\n%s", err, lastLines(m.lab.ConsoleLog(m.Name)))
	}
	return 0, nil
}

func (m *machine) locked(change func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return change()
}

func (m *machine) state() (current *boot, cut bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current, m.cut
}

func (m *machine) spec() host.Spec {
	return host.Spec{
		Name: m.Name, Disk: filepath.Join(m.lab.Dir, hostsDir, m.Name), Image: m.lab.images[m.Name].Path, System: m.lab.images[m.Name].System,
		Addresses: m.prefixes(), Cgroup: m.lab.hostCgroup(m.Name), Console: m.console,
	}
}

func (m *machine) setCable(ctx context.Context, in bool) error {
	m.cut = !in
	if m.current == nil {
		return nil
	}
	if err := plugCable(m.Host, in); err != nil || !in {
		return err
	}
	return awaitCarrier(ctx, m.Host)
}

func (m *machine) reinstall(ctx context.Context) error {
	keys, err := m.lab.hostKeys(m.Name)
	if err != nil {
		return err
	}
	if err := m.powerOff(ctx); err != nil {
		return err
	}
	if err := host.Install(m.spec(), keys); err != nil {
		return err
	}
	return m.powerOn(ctx)
}

func (m *machine) reboot(ctx context.Context) error {
	old, _ := m.state()
	if old == nil {
		return errOff
	}
	_ = old.process.Signal(rebootSignal) // It may have ended just now.
	select {
	case <-old.ended:
	case <-time.After(shutdownTimeout):
	}
	return m.locked(func() error {
		if m.current != old {
			return nil // It has booted again, or was stopped meanwhile.
		}
		if err := m.powerOff(ctx); err != nil {
			return err
		}
		return m.powerOn(ctx)
	})
}

func (m *machine) powerOff(ctx context.Context) error {
	removeCable(m.Host) // First, or the kernel would close the host's connections politely.
	old := m.current
	if old != nil {
		_ = old.process.Kill()
	}
	if err := m.lab.hostCgroup(m.Name).Remove(ctx); err != nil {
		return err
	}
	if old != nil {
		select {
		case <-old.ended:
		case <-ctx.Done():
			return fmt.Errorf("systemd outlives SIGKILL: %w", ctx.Err())
		}
	}
	m.current = nil
	return nil
}

func (m *machine) powerOn(ctx context.Context) (err error) {
	if m.current != nil {
		return nil
	}
	if m.console == "" {
		if m.console, err = openConsole(m.lab.ConsoleLog(m.Name)); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(m.lab.ConsoleLog(m.Name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command("/proc/self/exe", BootCommand)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: host.Namespaces, Setsid: true, Pdeathsig: unix.SIGKILL}
	description, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	b := &boot{ended: make(chan struct{})}
	started := make(chan error)
	go m.watch(b, cmd, started)
	if err := <-started; err != nil {
		return fmt.Errorf("make its namespaces: %w", err)
	}
	m.current = b
	if err := m.equip(ctx, b.process.Pid, description); err != nil {
		return errors.Join(err, m.powerOff(ctx))
	}
	return nil
}

// equip gives a waiting first process its cgroup and cable, lets it go on, and waits until it has become systemd.
func (m *machine) equip(ctx context.Context, pid int, description io.Writer) error {
	spec := m.spec()
	if err := spec.Cgroup.Add(pid); err != nil {
		return err
	}
	if err := addCable(m.Host, pid); err != nil {
		return fmt.Errorf("add its network card: %w", err)
	}
	if err := plugCable(m.Host, !m.cut); err != nil {
		return err
	}
	if err := json.NewEncoder(description).Encode(spec); err != nil {
		return err
	}
	for stillBooting(pid) || !hasFile(pid, "run/systemd/private") {
		select {
		case <-m.current.ended:
			return fmt.Errorf("it did not boot:\n%s", lastLines(m.lab.ConsoleLog(m.Name)))
		default:
		}
		if err := wait.Sleep(ctx, pollInterval); err != nil {
			return fmt.Errorf("wait for systemd: %w", err)
		}
	}
	return nil
}

// stillBooting reports whether the process has yet to leave the machine's root for the host's.
func stillBooting(pid int) bool {
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return len(args) == 0 || strings.Contains(string(args), BootCommand)
}

func hasFile(pid int, path string) bool {
	_, err := os.Lstat(fmt.Sprintf("/proc/%d/root/%s", pid, path))
	return err == nil
}

// watch runs the first process, and acts on an end that no verb brought about.
func (m *machine) watch(b *boot, cmd *exec.Cmd, started chan<- error) {
	runtime.LockOSThread() // Pdeathsig follows the thread.
	defer runtime.UnlockOSThread()
	err := cmd.Start()
	b.process = cmd.Process
	started <- err
	if err != nil {
		return
	}
	if exit, ok := errors.AsType[*exec.ExitError](cmd.Wait()); ok {
		// In a PID namespace, reboot(2) ends the first process: by SIGHUP to restart, by SIGINT to power off.
		status, _ := exit.Sys().(syscall.WaitStatus)
		b.restart = status.Signal() == unix.SIGHUP
	}
	close(b.ended)

	ctx, cancel := context.WithTimeout(context.Background(), verbTimeout)
	defer cancel()
	err = m.locked(func() error {
		if m.current != b {
			return nil
		}
		if err := m.powerOff(ctx); err != nil || !b.restart {
			return err
		}
		return m.powerOn(ctx)
	})
	if err != nil {
		slog.Error("host failed after its shutdown", "host", m.Name, "error", err)
	}
}

// awaitLogin waits until sshd answers and lets users other than root in. Of a host that is cut off, it waits for the latter.
func (m *machine) awaitLogin(ctx context.Context) error {
	for {
		current, cut := m.state()
		if current == nil {
			return errors.New("it went off while starting")
		}
		pid := current.process.Pid
		if hasFile(pid, "run/systemd/units/invocation:systemd-user-sessions.service") && !hasFile(pid, "run/nologin") && (cut || m.sshdAnswers()) {
			return nil
		}
		if err := wait.Sleep(ctx, pollInterval); err != nil {
			return fmt.Errorf("sshd does not answer: %w", err)
		}
	}
}

func (m *machine) sshdAnswers() bool {
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(m.Address, "22"), time.Second)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	banner, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.HasPrefix(banner, "SSH-")
}
