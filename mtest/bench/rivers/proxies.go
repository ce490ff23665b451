package rivers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/slipway-k8s/slipway/internal/rivers"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// command writes the configuration of a proxy that listens at an address, and returns its arguments.
type command func(address string) ([]string, error)

// riversCommand has the flags and the settings that the controller gives to the unit.
func riversCommand(bin, dir string, to *backends) command {
	return func(address string) ([]string, error) {
		config, err := json.Marshal(rivers.Config{Upstreams: to.addresses(), CAFile: to.caFile, CheckPort: to.checkPort(), CheckIntervalSeconds: 1})
		if err != nil {
			return nil, err
		}
		path := filepath.Join(dir, "rivers.json")
		args := []string{filepath.Join(bin, "cke-node"), "rivers", "--config=" + path, "--health-socket=" + filepath.Join(dir, "rivers.sock"), "--listen=" + address}
		return args, os.WriteFile(path, config, 0o600)
	}
}

func findHAProxy() (string, error) {
	for _, name := range []string{"haproxy", "/usr/sbin/haproxy"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("haproxy is not installed: on Debian, run `apt-get install haproxy`, and `systemctl disable --now haproxy` since its service is not needed")
}

// haproxyConfig logs nothing. HAProxy takes a thread for each core by itself.
const haproxyConfig = `global
	maxconn 2000
	%s
defaults
	mode tcp
	timeout connect 3s
	timeout client 1h
	timeout server 1h
	option tcpka
	%s
listen api
	bind %s
	balance roundrobin
	option httpchk GET /readyz
	default-server check check-ssl port %d ca-file %q inter 1s
`

// tuning is what one HAProxy adds to the sections global and defaults.
type tuning struct{ name, global, defaults string }

// The default sizes of buffers and pipes make HAProxy much slower at bulk, but larger ones may cost it at the other loads.
var tunings = []tuning{
	{name: "untuned"},
	{name: "copying", global: "tune.bufsize 262144"},
	{name: "splicing", global: "tune.pipesize 1048576", defaults: "option splice-request\n\toption splice-response"},
}

func haproxyCommand(program, dir string, to *backends, t tuning) command {
	return func(address string) ([]string, error) {
		var config strings.Builder
		fmt.Fprintf(&config, haproxyConfig, t.global, t.defaults, address, to.checkPort(), to.caFile)
		for i, backend := range to.addresses() {
			fmt.Fprintf(&config, "\tserver backend%d %s\n", i, backend)
		}
		path := filepath.Join(dir, t.name+".cfg")
		return []string{program, "-db", "-f", path}, os.WriteFile(path, []byte(config.String()), 0o600)
	}
}

// proxy is a running program.
type proxy struct {
	address string
	process procfs.Proc
	stop    func()
}

// startProxy returns once an exchange has passed through.
func startProxy(ctx context.Context, c command) (*proxy, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	args, err := c(address)
	if err != nil {
		return nil, err
	}
	var output bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &output, &output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &proxy{address: address, stop: func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}}
	if p.process, err = procfs.NewProc(cmd.Process.Pid); err == nil {
		err = awaitExchange(ctx, address)
	}
	if err != nil {
		p.stop()
		return nil, fmt.Errorf("%w\n%s", err, &output)
	}
	return p, nil
}

func freeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

func awaitExchange(ctx context.Context, address string) error {
	c := newClient(address, patience)
	for {
		if err := c.visit(); err == nil || time.Now().After(c.deadline) {
			return err
		}
		if err := wait.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}
