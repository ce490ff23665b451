package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/lab/host"
)

// Command prepares a command on the lab's network, as `cke-lab run` does. The process is the command
// itself, so signals reach it. Append to Env to add variables; to override the lab's own, run env(1).
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return l.self(ctx, append([]string{"run", "--", name}, args...))
}

// Exec prepares a command as root on a host, without SSH, as `cke-lab exec` does.
func (l *Lab) Exec(ctx context.Context, host, name string, args ...string) *exec.Cmd {
	return l.self(ctx, append([]string{"exec", host, "--", name}, args...))
}

func (l *Lab) self(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, l.binary, args...)
	cmd.Env = l.selectingEnv()
	return cmd
}

// selectingEnv is the caller's environment, changed so that cke-lab finds this lab.
func (l *Lab) selectingEnv() []string {
	return append(os.Environ(), "CKE_LAB="+l.Name, "CKE_CACHE_DIR="+l.cacheDir())
}

// DialContext connects from the lab's network. The address is an IP address, a lab host's name or localhost, and a port.
func (l *Lab) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	name, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	// Go resolves names on other threads, which are outside the lab.
	if name == "localhost" {
		name = "127.0.0.1"
	} else if _, err := netip.ParseAddr(name); err != nil {
		h, err := l.Host(name)
		if err != nil {
			return nil, err
		}
		name = h.Address
	}
	keeper, err := l.ask(ctx, request{Verb: verbFind})
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	done := make(chan error)
	go func() {
		done <- inNetworkOf(keeper, func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(name, port))
			return err
		})
	}()
	err = <-done
	return conn, err
}

// inNetworkOf runs work in the network namespace of a process. It needs a goroutine
// of its own: a thread that cannot return stays locked, and ends with the goroutine.
func inNetworkOf(pid int, work func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer func() { _ = home.Close() }()
	if err := host.JoinNamespace(pid, "net"); err != nil {
		return err
	}
	err = work()
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// Become replaces the calling process with a command on the lab's network. It returns only on failure.
func (l *Lab) Become(ctx context.Context, argv []string) error {
	keeper, err := l.ask(ctx, request{Verb: verbFind})
	if err != nil {
		return err
	}
	// The cgroup lets Down find the command, which would keep the network alive.
	tracking, _ := l.cgroup.Child("commands").Split()
	if err := tracking.Add(os.Getpid()); err != nil {
		return err
	}
	path := l.searchPath(os.Getenv("PATH"))
	if err := os.Setenv("PATH", path); err != nil {
		return err
	}
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	if err := host.JoinNamespace(keeper, "net"); err != nil {
		return err
	}
	return fmt.Errorf("run %s: %w", program, syscall.Exec(program, argv, l.commandEnv(os.Environ())))
}

// RunOnHost runs a command as root on a host, with the caller's standard streams, and returns its exit code.
// The calling process stays bound to the host, and should exit afterwards. Other callers use Exec.
func (l *Lab) RunOnHost(ctx context.Context, name string, argv []string) (int, error) {
	if _, err := l.Host(name); err != nil {
		return 0, err
	}
	pid, err := l.ask(ctx, request{verbFind, name})
	if err != nil {
		return 0, err
	}
	return host.Enter(pid, l.hostCgroup(name), argv)
}

func (l *Lab) searchPath(inherited string) string {
	dirs := []string{filepath.Dir(l.binary), filepath.Join(l.Artifacts, "kubernetes", l.KubernetesVersion, runtime.GOARCH)}
	return strings.Join(append(dirs, filepath.SplitList(inherited)...), string(filepath.ListSeparator))
}

// commandEnv points programs at the lab, and away from the user's own keys and from proxies that are out of reach.
func (l *Lab) commandEnv(inherited []string) []string {
	set := []string{"CKE_STATE_DIR=" + l.Path(StateDir), "CKE_CONFIG=" + l.Path(ConfigFile), "KUBECONFIG=" + l.Path(KubeconfigFile)}
	kept := slices.DeleteFunc(slices.Clone(inherited), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"CKE_STATE_DIR", "CKE_CONFIG", "CKE_INSTANCE", "KUBECONFIG", "SSH_AUTH_SOCK"}, name) ||
			slices.Contains([]string{"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"}, strings.ToLower(name))
	})
	return append(kept, set...)
}
