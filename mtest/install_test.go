//go:build mtest

package mtest

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/slipway-k8s/slipway/internal/lab"
)

// TestInstallFromGit installs the last commit in both ways, deletes the clone, and has each installation build a cluster.
func TestInstallFromGit(t *testing.T) {
	s, _, _ := prepare(t)
	repository, err := output(exec.Command("git", "rev-parse", "--show-toplevel"))
	if err != nil {
		t.Skipf("skipped, since this is no git checkout: %v", err)
	}
	home := t.TempDir()
	clone, gobin, prefix := filepath.Join(home, "slipway"), filepath.Join(home, "gobin"), filepath.Join(home, "prefix")
	s.runIn(home, "git", "clone", "--quiet", "--depth=1", "file://"+repository, clone)
	s.runIn(clone, "env", "GOBIN="+gobin, "go", "install", "./cmd/...")
	// make turns cgo off, which shares the build cache. A user who sets nothing has it on, and that matters for cke-node.
	s.runIn(clone, "env", "-u", "CGO_ENABLED", "GOBIN="+gobin, "go", "install", "./cmd/cke-node")
	s.runIn(clone, "make", "install", "PREFIX="+prefix)
	s.wantText(s.runIn(prefix, "cat", "lib/systemd/system/cke@.service"), "ExecStart="+prefix+"/bin/cke ")

	staged := filepath.Join(home, "staged root")
	s.runIn(clone, "make", "install", "PREFIX=/usr", "DESTDIR="+staged)
	s.wantText(s.runIn(staged, "cat", "usr/lib/systemd/system/cke.service"), "ExecStart=/usr/bin/cke ")
	s.runIn(clone, "make", "uninstall", "PREFIX=/usr", "DESTDIR="+staged)
	if left := s.runIn(staged, "find", ".", "!", "-type", "d"); left != "" {
		t.Errorf("make uninstall left:\n%s", left)
	}
	s.must(os.RemoveAll(clone))

	s = boot(t, lab.Options{ControlPlanes: 1, Spare: 1})
	for _, way := range []struct{ name, bin, host string }{{"go install", gobin, "cp1"}, {"make install", filepath.Join(prefix, "bin"), "s1"}} {
		s.step(way.name, func(s *scenario) {
			agent := filepath.Join(way.bin, "cke-node")
			s.wantStatic(agent)
			s.env = []string{"-C", home, "PATH=" + way.bin + ":/usr/bin:/bin", "CKE_STATE_DIR=" + filepath.Join(home, way.host)}
			s.setNodes([]string{way.host}, nil)
			s.apply()
			s.run("ckecli", "smoke-test")
			s.wantOn(way.host, "ls /opt/slipway/agent", s.runIn(home, "sha256sum", agent)[:64])
		})
	}
}

func (s *scenario) wantStatic(path string) {
	s.Helper()
	program, err := elf.Open(path)
	s.must(err)
	defer func() { _ = program.Close() }()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		s.Fatalf("%s needs shared libraries", path)
	}
}
