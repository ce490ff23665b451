//go:build mtest

package mtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
)

const (
	patience  = 4 * time.Minute
	pollPause = 100 * time.Millisecond
)

// scenario is one lab, and the cluster file as the test has edited it so far.
type scenario struct {
	*testing.T
	lab  *lab.Lab
	file *slipway.Cluster
	// env overrides the lab's variables for cke and ckecli.
	env []string
}

var ckeLab = sync.OnceValues(func() (string, error) {
	if text, err := exec.Command("make", "-C", "..", "build").CombinedOutput(); err != nil {
		return "", fmt.Errorf("make build: %w\n%s", err, text)
	}
	return filepath.Abs("../bin/cke-lab")
})

// prepare names a lab that is removed when the test ends. With MTEST_KEEP set, that of a failed test stays.
func prepare(t *testing.T) (s *scenario, name, binary string) {
	if os.Geteuid() != 0 {
		if os.Getenv("CI") != "" {
			t.Fatal("real hosts need root, and under CI no scenario may be skipped")
		}
		t.Skip("skipped this scenario on real hosts: the lab needs root")
	}
	s, name = &scenario{T: t}, "mtest"
	binary, err := ckeLab()
	s.must(err)
	s.must(lab.Down(t.Context(), name)) // A run that was killed leaves its lab.
	t.Cleanup(func() {
		if t.Failed() && os.Getenv("MTEST_KEEP") != "" {
			t.Logf("the lab stays: use CKE_LAB=%s", name)
			return
		}
		s.must(lab.Down(context.Background(), name))
	})
	return s, name, binary
}

// boot starts empty hosts.
func boot(t *testing.T, o lab.Options) *scenario {
	s, name, binary := prepare(t)
	programs, err := supply.Ensure(t.Context(), supply.Options{KubernetesVersion: o.KubernetesVersion})
	s.must(err)
	o.Name, o.Binary, o.KubernetesVersion = name, binary, programs.Versions.Kubernetes
	l, err := lab.Up(t.Context(), o)
	s.must(err)
	s.use(l)
	return s
}

// build starts hosts, and makes a cluster of them.
func build(t *testing.T, o lab.Options) *scenario {
	s := boot(t, o)
	s.apply()
	return s
}

func (s *scenario) use(l *lab.Lab) {
	file, _, err := clusterfile.Load(l.Path(lab.ClusterFile))
	s.must(err)
	s.lab, s.file = l, file
}

// step runs a part of a scenario, and ends the scenario if it fails, since the next part builds on it.
func (s *scenario) step(name string, body func(*scenario)) {
	if !s.Run(name, func(t *testing.T) { body(&scenario{T: t, lab: s.lab, file: s.file, env: s.env}) }) {
		s.FailNow()
	}
}

func (s *scenario) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scenario) wantText(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// eventually waits until check passes.
func (s *scenario) eventually(what string, check func() error) {
	s.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(pollPause) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			status, _ := s.try("ckecli", "status", "-o", "table")
			s.Fatalf("never happened: %s: %v\n%s", what, err, status)
		}
	}
}

// figure logs how long something takes.
func (s *scenario) figure(what string, work func()) {
	s.Helper()
	began := time.Now()
	work()
	s.Logf("figure: %s: %.1f s", what, time.Since(began).Seconds())
}

// unless makes an error for eventually.
func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// command prepares a program on the lab's network.
func (s *scenario) command(program string, args ...string) *exec.Cmd {
	return s.lab.Command(s.Context(), "env", append(append(append([]string{}, s.env...), program), args...)...)
}

// try returns all that a program printed.
func (s *scenario) try(program string, args ...string) (string, error) {
	text, err := s.command(program, args...).CombinedOutput()
	return string(text), err
}

// run returns the standard output of a program that must succeed.
func (s *scenario) run(program string, args ...string) string {
	s.Helper()
	text, err := output(s.command(program, args...))
	s.must(err)
	return text
}

// refused returns all that was printed by a program that must exit with 1.
func (s *scenario) refused(program string, args ...string) string {
	s.Helper()
	text, err := s.try(program, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		s.Fatalf("%s %s should exit with 1, but gave %v:\n%s", program, strings.Join(args, " "), err, text)
	}
	return text
}

func (s *scenario) tryOn(host, script string) (string, error) {
	return output(s.lab.Exec(s.Context(), host, "sh", "-ec", script))
}

// on runs a script as root on a host.
func (s *scenario) on(host, script string) string {
	s.Helper()
	text, err := s.tryOn(host, script)
	s.must(err)
	return text
}

// copyTo puts a program of this machine on a host.
func (s *scenario) copyTo(host, from, to string) {
	s.Helper()
	file, err := os.Open(from)
	s.must(err)
	defer func() { _ = file.Close() }()
	install := s.lab.Exec(s.Context(), host, "sh", "-ec", `cat > "$0"; chmod +x "$0"`, to)
	install.Stdin = file
	_, err = output(install)
	s.must(err)
}

// installTestProgram builds a command in testdata, and puts it on a host as /srv/NAME/NAME.
func (s *scenario) installTestProgram(host, name string) {
	s.Helper()
	program := filepath.Join(s.TempDir(), name)
	build := exec.Command("go", "build", "-o", program, "./testdata/"+name)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := output(build)
	s.must(err)
	s.on(host, "mkdir -p /srv/"+name)
	s.copyTo(host, program, "/srv/"+name+"/"+name)
}

func output(cmd *exec.Cmd) (string, error) {
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args[1:], " "), err, cmp.Or(complaint.String(), string(text)))
	}
	return strings.TrimSpace(string(text)), nil
}

// program finds one of the lab's artifacts.
func (s *scenario) program(name string) string {
	programs, err := supply.Ensure(s.Context(), supply.Options{KubernetesVersion: s.lab.KubernetesVersion})
	s.must(err)
	return programs.Path(name)
}

func (s *scenario) address(host string) string {
	h, err := s.lab.Host(host)
	s.must(err)
	return h.Address
}

// mainPID is "0" while a service has no process.
func (s *scenario) mainPID(host, service string) string {
	return s.on(host, "systemctl show -P MainPID cke-"+service)
}

// invocations maps host/unit to an ID that changes whenever the unit starts, for the units that match a pattern.
func (s *scenario) invocations(pattern string, hosts ...string) map[string]string {
	ids := map[string]string{}
	for _, host := range hosts {
		for block := range strings.SplitSeq(s.on(host, "systemctl show -p Id -p InvocationID 'cke-"+pattern+".service'"), "\n\n") {
			unit, id, found := strings.Cut(block, "\n")
			if !found {
				s.Fatalf("%s has no unit cke-%s", host, pattern)
			}
			ids[host+"/"+strings.TrimPrefix(unit, "Id=")] = id
		}
	}
	return ids
}

// wantUntouched fails if a host holds anything of a cluster.
func (s *scenario) wantUntouched(host string) {
	s.Helper()
	found := s.on(host, `find /etc /var/lib \( -name 'cke-*' -o -name '*.key' -o -name cluster-id -o -name wal -o -name pods \) -print
		pgrep -l 'kube|etcd|containerd|coredns|httpd' || true`)
	if found != "" {
		s.Fatalf("%s is not clean:\n%s", host, found)
	}
}
