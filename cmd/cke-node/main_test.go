package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

const asProgram = "CKE_NODE_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

func TestImportsStaySmall(t *testing.T) {
	cmd := exec.Command("go", "list", "-deps", ".")
	cmd.Env = append(os.Environ(), "GOOS=linux")
	out, err := cmd.Output()
	testkit.Must(t, err)
	if !strings.Contains(string(out), "/internal/rivers\n") {
		t.Fatalf("go list printed:\n%s", out)
	}
	for pkg := range strings.Lines(string(out)) {
		for _, banned := range []string{"github.com/slipway-k8s/slipway\n", "k8s.io/", "sigs.k8s.io/", "go.etcd.io/", "github.com/spf13/", "github.com/cybozu-go/", "google.golang.org/grpc"} {
			if strings.HasPrefix(pkg, banned) {
				t.Errorf("cke-node imports %s", pkg)
			}
		}
	}
}

func TestCommandLine(t *testing.T) {
	const rivers = "rivers --listen 127.0.0.1:0 "
	for _, c := range []struct {
		args   string
		code   int
		output string
	}{
		{"", 2, "Usage:"},
		{"--help", 0, "Usage:"},
		{"version", 0, runtime.GOARCH},
		{"rviers", 2, `unknown command "rviers"`},
		{"rivers --help", 0, "-shutdown-timeout"},
		{"rivers", 2, "give --listen"},
		{rivers, 2, "give --config or --upstreams"},
		{rivers + "--upstreams 127.0.0.1", 1, `"127.0.0.1" is not host:port`},
		{rivers + "--upstreams 127.0.0.1:1 --dial-timeout -1s", 2, "cannot be negative"},
		{rivers + "--loglevel loud", 2, `unknown --loglevel "loud"`},
		{"network", 2, "give --config or --remove"},
		{"smoke serve", 2, "Usage: cke-node smoke"},
		{"smoke probe {", 1, "read the request"},
		{"smoke probe {}", 0, "[]"},
		{"images extra", 2, `unexpected argument "extra"`},
		{"images --config missing.json", 1, "missing.json: no such file"},
	} {
		var out bytes.Buffer
		if code := run(strings.Fields(c.args), nil, &out, &out); code != c.code || !strings.Contains(out.String(), c.output) {
			t.Errorf("cke-node %s: exit %d, want %d and %q in:\n%s", c.args, code, c.code, c.output, &out)
		}
	}
}

func start(t *testing.T, cmd *exec.Cmd) {
	cmd.Env = append(os.Environ(), asProgram+"=1")
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() })
}

func TestRiversTakesCKEFlags(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer upstream.Close()
	logFile := filepath.Join(t.TempDir(), "log")
	cmd := exec.Command(os.Args[0], "rivers", "--listen=127.0.0.1:0", "-upstreams="+upstream.Listener.Addr().String(),
		"--check-interval=20s", "--dial-timeout=10s", "--dial-keep-alive=15s", "--shutdown-timeout=10ms",
		"--logfile="+logFile, "--loglevel=debug", "--logformat=json")
	start(t, cmd)
	var address string
	testkit.Eventually(t, "the listener", func() (found bool) {
		log, _ := os.ReadFile(logFile)
		_, rest, _ := strings.Cut(string(log), `"address":"`)
		address, _, found = strings.Cut(rest, `"`)
		return found
	})
	idle, err := net.Dial("tcp", address) // An open connection must not prevent the stop.
	testkit.Must(t, err)
	defer func() { _ = idle.Close() }()
	response, err := http.Get("http://" + address)
	testkit.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	if body, _ := io.ReadAll(response.Body); string(body) != "hello" {
		t.Errorf("got %q", body)
	}
	testkit.Must(t, cmd.Process.Signal(syscall.SIGTERM))
	testkit.Must(t, cmd.Wait())
}

func TestPauseReapsAndStops(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		// pause inherits the shell's child, as it would an orphan.
		cmd := exec.Command("sh", "-c", `sleep 60 >/dev/null & echo $!; exec "$0" pause`, os.Args[0])
		stdout, err := cmd.StdoutPipe()
		testkit.Must(t, err)
		start(t, cmd)
		var child int
		_, err = fmt.Fscan(stdout, &child)
		testkit.Must(t, err)
		testkit.Eventually(t, "the shell to give way", func() bool {
			line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", cmd.Process.Pid))
			return bytes.HasSuffix(line, []byte("\x00pause\x00"))
		})
		testkit.Must(t, syscall.Kill(child, syscall.SIGKILL))
		testkit.Eventually(t, "the child to be reaped", func() bool { return syscall.Kill(child, 0) == syscall.ESRCH })
		testkit.Must(t, cmd.Process.Signal(signal))
		testkit.Must(t, cmd.Wait())
	}
}
