package fleet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/slipway-k8s/slipway/mtest/bench/metrics"
)

const httpAddress, pprofAddress = "127.0.0.1:10180", "127.0.0.1:6060"

// daemon is a running cke.
type daemon struct {
	*exec.Cmd
	exited chan struct{}
}

func (d *daemon) check() error {
	select {
	case <-d.exited:
		return fmt.Errorf("cke ended (%s); -profiles keeps its log", d.ProcessState)
	default:
		return nil
	}
}

// command sees nothing of the user's own settings and keys.
func (s *site) command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(s.ctx, filepath.Join(s.Bin, program), args...)
	command.Env = []string{"HOME=" + s.dir, "CKE_STATE_DIR=" + s.at("state"), "CKE_CONFIG=" + s.at("config.yml")}
	return command
}

func (s *site) ckecli(args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	command := s.command("ckecli", args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	err := s.Network.Start(command)
	if err == nil {
		err = command.Wait()
	}
	if err != nil {
		return nil, fmt.Errorf("ckecli %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return stdout.Bytes(), nil
}

// startDaemon returns once it leads.
func (s *site) startDaemon() error {
	log, err := os.OpenFile(s.at("cke.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	d := &daemon{Cmd: s.command("cke", "--http", httpAddress, "--max-concurrent-updates", strconv.Itoa(window)), exited: make(chan struct{})}
	if d.Stderr = log; s.Profiles != "" {
		d.Args = append(d.Args, "--pprof", pprofAddress)
	}
	if err := s.Network.Start(d.Cmd); err != nil {
		return fmt.Errorf("start the daemon, which `make build` makes: %w", err)
	}
	s.daemon = d
	go func() {
		_ = d.Wait()
		close(d.exited)
	}()
	const leader = "cke_leader"
	for deadline := time.Now().Add(patience); ; {
		values, err := s.metrics(leader)
		if err == nil && values[leader] == 1 {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(errors.New("the daemon does not lead"), err)
		}
		if err := s.pause(5 * pollPause); err != nil {
			return err
		}
	}
}

func (s *site) stopDaemon() {
	if d := s.daemon; d != nil {
		_ = d.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(time.Minute, func() { _ = d.Process.Kill() }).Stop()
		<-d.exited
	}
}

func (s *site) get(url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{DialContext: s.Network.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

// metrics fails unless the daemon has the needed series.
func (s *site) metrics(needed ...string) (metrics.Values, error) {
	text, err := s.get("http://" + httpAddress + "/metrics")
	if err != nil {
		return nil, err
	}
	return metrics.Parse(text, needed...)
}

// peakMemory is the most that the daemon has had resident since it started, in MiB.
func (s *site) peakMemory() (float64, error) {
	var status procfs.ProcStatus
	process, err := procfs.NewProc(s.daemon.Process.Pid)
	if err == nil {
		status, err = process.NewStatus()
	}
	if err == nil && status.VmHWM == 0 {
		err = errors.New("it has ended")
	}
	if err != nil {
		return 0, fmt.Errorf("read the daemon's peak memory: %w", err)
	}
	return float64(status.VmHWM) / (1 << 20), nil
}
