//go:build mtest

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

type realHost struct {
	t   *testing.T
	lab *lab.Lab
}

func bootHost(t *testing.T) realHost {
	if os.Geteuid() != 0 {
		t.Skip("the lab needs root")
	}
	bin := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-o", bin, "../../cmd/cke-lab", "../../cmd/cke-node")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	testkit.Must(t, build.Run())
	l, err := lab.Up(t.Context(), lab.Options{Name: fmt.Sprint("agent", os.Getpid()), Binary: filepath.Join(bin, "cke-lab"), ControlPlanes: 1})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, l.Down(context.Background())) })
	program, err := os.Open(filepath.Join(bin, "cke-node"))
	testkit.Must(t, err)
	install := l.Exec(t.Context(), "cp1", "sh", "-c", "cat >/cke-node && chmod 755 /cke-node")
	install.Stdin = program
	testkit.Must(t, errors.Join(install.Run(), program.Close()))
	return realHost{t, l}
}

func (h realHost) shell(script string) string {
	h.t.Helper()
	output, err := h.lab.Exec(h.t.Context(), "cp1", "sh", "-ec", script).CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s: %v: %s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (h realHost) connect() *agentclient.Client {
	h.t.Helper()
	cmd := h.lab.Exec(h.t.Context(), "cp1", "/cke-node", "agent")
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	testkit.Must(h.t, err)
	stdout, err := cmd.StdoutPipe()
	testkit.Must(h.t, errors.Join(err, cmd.Start()))
	h.t.Cleanup(func() { _ = cmd.Wait() })
	c, err := agentclient.Open(h.t.Context(), struct {
		io.Reader
		io.WriteCloser
	}{stdout, stdin}, leader(1), func() {})
	testkit.Must(h.t, err)
	return c
}

func TestOnARealHost(t *testing.T) {
	h := bootHost(t)
	c, ctx := h.connect(), t.Context()
	testkit.Must(t, c.Claim(ctx, containerdSocket))
	if age := time.Since(c.Report().BootedAt); age < 0 || age > 10*time.Minute {
		t.Errorf("a new host booted %s ago", age)
	}
	script := func(name, body string) []service.Program {
		return []service.Program{push(t, c, name, []byte("#!/bin/sh\n"+body+"\n"))}
	}
	start := func(spec service.Spec) error {
		if err := c.Ensure(ctx, agentapi.Ensure{Spec: spec, Restart: true}); err != nil {
			return err
		}
		return c.Await(ctx, agentapi.Await{Service: spec.Name, Hold: time.Second, Timeout: time.Minute})
	}

	awkward := []string{"$HOME", "${HOME}", "$$", "%n", "100%", `"a" 'b'`, `back\slash\n`, `ends\`, ";", `\;`, "", "two\n#lines\n", " \t", "`id`", "é\u2028\x01"}
	const odd = `/mnt/o d:$%n\d`
	echo := service.Spec{
		Name: "echo", User: "cke-test", ExtraArgs: awkward, Env: map[string]string{"TEXT": strings.Join(awkward, "|")},
		Programs: script("echo", `printf '<%s>' "$@" "$TEXT" "$(id -un)" "${PATH%%:*}" "$(cat /mnt/o*/file)" >/run/echo/said; exec sleep 1d`),
		Dirs:     []service.Dir{{Path: "/run/echo", Mode: 0o700}},
		Files:    []service.File{{Path: "/srv/s %n/file", Mode: 0o600, Content: "bound"}},
		Binds:    []service.Bind{{Source: "/srv/s %n", Destination: odd, ReadOnly: true}},
		Sysctls:  map[string]string{"net.ipv4.ip_forward": "1"},
	}
	expectEcho := func() {
		t.Helper()
		want := "<" + strings.Join(slices.Concat(echo.ExtraArgs, []string{echo.Env["TEXT"], "cke-test", service.LinkDir, "bound"}), "><") + ">"
		status := probed(t, c, "echo")
		if got := h.shell("cat /run/echo/said"); got != want || !status.Healthy || status.Drift != nil || status.RestartPending {
			t.Errorf("the service got\n%q, not\n%q: %+v", got, want, status)
		}
	}
	testkit.Must(t, start(echo))
	expectEcho()
	echo.ExtraArgs = append(echo.ExtraArgs, "more")
	testkit.Must(t, c.Ensure(ctx, agentapi.Ensure{Spec: echo}))
	if !c.Report().Services["echo"].RestartPending {
		t.Error("no restart is pending after a change")
	}
	testkit.Must(t, start(echo))
	expectEcho()

	testkit.Must(t, h.lab.Reboot(ctx, "cp1"))
	<-c.Done()
	c = h.connect()
	testkit.Must(t, c.Await(ctx, agentapi.Await{Service: "echo", Hold: time.Second, Timeout: time.Minute}))
	expectEcho()
	h.shell("systemctl restart dbus; systemctl stop cke-echo")
	testkit.Eventually(t, "the watch sees the stop", func() bool { return c.Report().Services["echo"].State == service.Stopped })

	for want, programs := range map[string][]service.Program{
		"keeps exiting (exit status 3): unknown flag: --x": script("bad", `echo 'Error: unknown flag: --x'; seq -f '  --flag%g' 500; exit 3`),
		"cannot be started (exit status 203)":              {push(t, c, "bad", []byte("no program"))},
	} {
		err := start(service.Spec{Name: "bad", Programs: programs})
		if failure := (*service.Failure)(nil); !errors.As(err, &failure) || !strings.HasPrefix(failure.Reason, want) {
			t.Errorf("got %#v, want %q", err, want)
		}
		t.Log(err)
	}

	h.shell("mkdir /small; mount -t tmpfs -o size=64k small /small; mount --bind /small " + incomingDir)
	testkit.WantError(t, sendAs(t, c, described("big", make([]byte, 1<<20)), make([]byte, 1<<20)), "no space left")
	h.shell(`test -z "$(ls -A /small)"; touch /small/mine; umount ` + incomingDir + `; mkdir ` + pushedDir + `/mounted; mount --bind /small ` + pushedDir + `/mounted`)

	// The runtime leaves behind a shim, a process in kubelet's cgroup, a mounted volume and a network namespace.
	sleep, err := h.lab.Exec(ctx, "cp1", "cat", "/bin/sleep").Output()
	testkit.Must(t, err)
	shim := push(t, c, "containerd-shim-test", sleep)
	shim.Link = true
	testkit.Must(t, start(service.Spec{Name: service.Containerd, RunsPods: true, Programs: append(script("runtime", "containerd-shim-test 7d & exec sleep 1d"), shim)}))
	testkit.Must(t, start(service.Spec{Name: service.Kubelet, Programs: script("kubelet", "exec sleep 1d")}))
	h.shell(`mkdir -p /data /var/lib/kubelet/pods/a/volume; echo precious >/data/file; mount --bind /data /var/lib/kubelet/pods/a/volume
		ip netns add cni-1; ip netns add users; touch /var/lib/containerd/image
		cd /sys/fs/cgroup; test -e cgroup.procs || cd pids; mkdir -p kubepods/pod
		setsid sleep 7d </dev/null >/dev/null 2>&1 & echo $! >kubepods/pod/cgroup.procs`)
	if pods := h.shell("pgrep -fc ' [7]d$'"); pods != "2" {
		t.Fatalf("%s pod processes run before Reset", pods)
	}
	testkit.WantError(t, c.Reset(ctx), "is mounted in it")
	if !c.Report().Claimed {
		t.Error("an unfinished Reset gave up the claim")
	}
	h.shell("umount " + pushedDir + "/mounted")
	testkit.Must(t, c.Reset(ctx))
	left := h.shell(`cat /data/file; ls /small /run/netns /var/lib/containerd | grep -v ':$' | grep .; pgrep -fa ' [17]d$' || true
		systemctl list-units --all --no-legend 'cke-*'; find /etc /opt /var/lib -name '*cke-*' -o -name slipway -o -name kubelet`)
	if left != "precious\nusers\nmine" || c.Report().Claimed {
		t.Errorf("after Reset:\n%s", left)
	}
}
