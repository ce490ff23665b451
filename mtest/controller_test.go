//go:build mtest

package mtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// save writes the edited cluster file, and returns its path.
func (s *scenario) save() string {
	text, err := clusterfile.Marshal(s.file)
	s.must(err)
	path := s.lab.Path("edited.yml")
	s.must(os.WriteFile(path, text, 0o600))
	return path
}

func (s *scenario) applyArgs(flags ...string) []string {
	return append([]string{"apply", s.save(), "--timeout", (2 * patience).String()}, flags...)
}

// apply makes the cluster match the edited file, and returns the progress that was shown.
func (s *scenario) apply(flags ...string) string {
	s.Helper()
	text, err := s.try("ckecli", s.applyArgs(flags...)...)
	if err != nil {
		s.Fatalf("ckecli apply: %v\n%s", err, text)
	}
	return text
}

// setNodes makes the file list these hosts.
func (s *scenario) setNodes(controlPlanes, workers []string) {
	s.file.Nodes = nil
	for i, host := range slices.Concat(controlPlanes, workers) {
		s.file.Nodes = append(s.file.Nodes, slipway.Node{Address: s.address(host), Hostname: host, User: lab.User, ControlPlane: i < len(controlPlanes)})
	}
}

func (s *scenario) node(host string) *slipway.Node {
	return &s.file.Nodes[slices.IndexFunc(s.file.Nodes, func(n slipway.Node) bool { return n.Hostname == host })]
}

func (s *scenario) hosts() (names []string) {
	for _, n := range s.file.Nodes {
		names = append(names, n.Hostname)
	}
	return names
}

func (s *scenario) tryStatus() (status slipway.ClusterStatus, err error) {
	text, err := output(s.command("ckecli", "status", "-o", "full"))
	if err == nil {
		err = json.Unmarshal([]byte(text), &status)
	}
	return status, err
}

func (s *scenario) status() slipway.ClusterStatus {
	s.Helper()
	status, err := s.tryStatus()
	s.must(err)
	return status
}

func (s *scenario) awaitStatus(what string, holds func(slipway.ClusterStatus) bool) (status slipway.ClusterStatus) {
	s.Helper()
	s.eventually(what, func() (err error) {
		if status, err = s.tryStatus(); err != nil {
			return err
		}
		return unless(holds(status), "the status says: %s", status.TaskSummary)
	})
	return status
}

func (s *scenario) awaitConverged() slipway.ClusterStatus {
	s.Helper()
	return s.awaitStatus("convergence", func(status slipway.ClusterStatus) bool { return status.Converged })
}

func condition(status slipway.ClusterStatus, kind slipway.ConditionType) slipway.Condition {
	for _, c := range status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return slipway.Condition{}
}

func serviceOn(status slipway.ClusterStatus, host, name string) slipway.ServiceStatus {
	for _, n := range status.Nodes {
		for _, service := range n.Services {
			if n.Name == host && service.Name == name {
				return service
			}
		}
	}
	return slipway.ServiceStatus{}
}

// wantMembers fails unless exactly these hosts are etcd's members, all voting and in sync.
func (s *scenario) wantMembers(hosts ...string) {
	s.Helper()
	var want, have []string
	for _, host := range hosts {
		want = append(want, s.address(host))
	}
	members := s.status().Etcd.Members
	for _, m := range members {
		if m.InSync && !m.Learner {
			have = append(have, m.Address)
		}
	}
	if slices.Sort(have); len(members) != len(want) || !slices.Equal(have, slices.Sorted(slices.Values(want))) {
		s.Fatalf("etcd's members should be %v, but are %+v", want, members)
	}
}

// records returns the history, newest first.
func (s *scenario) records() (records []slipway.Record) {
	decoder := json.NewDecoder(strings.NewReader(s.run("ckecli", "history")))
	for {
		var record slipway.Record
		if err := decoder.Decode(&record); errors.Is(err, io.EOF) {
			return records
		} else if err != nil {
			s.Fatal(err)
		}
		records = append(records, record)
	}
}

// process is a program in the background, which is killed when the test ends.
type process struct {
	*exec.Cmd
	logPath string
	exited  chan struct{}
}

func (s *scenario) background(program string, args ...string) *process {
	log, err := os.CreateTemp(s.lab.Dir, filepath.Base(program)+"-*.log")
	s.must(err)
	p := &process{Cmd: s.command(program, args...), logPath: log.Name(), exited: make(chan struct{})}
	p.Stdout, p.Stderr = log, log
	s.must(errors.Join(p.Start(), log.Close()))
	go func() {
		defer close(p.exited)
		_ = p.Wait() // ProcessState has the outcome.
	}()
	s.Cleanup(func() {
		<-p.exited // The end of the test's context has killed it.
		if s.Failed() {
			lines := strings.Split(p.log(), "\n")
			s.Logf("the end of %s:\n%s", filepath.Base(p.logPath), strings.Join(lines[max(len(lines)-30, 0):], "\n"))
		}
	})
	return p
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func (s *scenario) signal(p *process, signal syscall.Signal) { s.must(p.Process.Signal(signal)) }

func (s *scenario) awaitLog(p *process, text string) {
	s.Helper()
	s.eventually("a log line with "+text, func() error { return unless(strings.Contains(p.log(), text), "not in %s", p.logPath) })
}

func (s *scenario) awaitExit(p *process) (code int) {
	s.Helper()
	s.eventually("the end of a process", func() error {
		select {
		case <-p.exited:
			return nil
		default:
			return errors.New("it still runs")
		}
	})
	return p.ProcessState.ExitCode()
}

// standby starts a daemon, and returns once it campaigns.
func (s *scenario) standby(flags ...string) *process {
	p := s.background("cke", append([]string{"--http", "127.0.0.1:0"}, flags...)...)
	s.awaitLog(p, "serving")
	return p
}

// daemon starts a daemon, and returns once it leads.
func (s *scenario) daemon(flags ...string) *process {
	p := s.standby(flags...)
	s.awaitLog(p, "leading")
	return p
}

// useExternalStore starts a real etcd on the lab's network, and points cke and ckecli at it.
func (s *scenario) useExternalStore() {
	const url = "http://127.0.0.1:2379"
	etcd := s.background(s.program("etcd"), "--data-dir", s.lab.Path("external-etcd"), "--listen-client-urls", url, "--advertise-client-urls", url)
	s.awaitLog(etcd, "ready to serve client requests")
	s.must(os.WriteFile(s.lab.Path(lab.ConfigFile), fmt.Appendf(nil, "endpoints: [%q]\n", url), 0o600))
}
