//go:build mtest

package mtest

import (
	"crypto/ed25519"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/lab"
)

func TestFirstMistakes(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 1, Spare: 1})
	fails := func(s *scenario, parts ...string) {
		s.Helper()
		s.figure("until the error", func() { s.wantText(s.refused("ckecli", s.applyArgs()...), parts...) })
	}

	s.step("a wrong address", func(s *scenario) {
		const nobody = "172.30.1.250"
		s.node("cp1").Address = nobody
		fails(s, "cp1", nobody, "check")
		s.node("cp1").Address = s.address("cp1")
		s.wantUntouched("w1")
	})

	s.step("a refused key", func(s *scenario) {
		_, key, err := ed25519.GenerateKey(nil)
		s.must(err)
		block, err := ssh.MarshalPrivateKey(key, "")
		s.must(err)
		path := filepath.Join(s.TempDir(), "stranger")
		s.must(os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
		s.file.SSH.KeyFiles = []string{path}
		fails(s, "cp1", path, "authorized_keys")
		s.file.SSH.KeyFiles = []string{s.lab.Path(lab.KeyFile)}
	})

	s.step("a host of another installer", func(s *scenario) {
		s.on("w1", "mkdir -p /etc/kubernetes/pki; echo theirs > /etc/kubernetes/pki/ca.crt")
		fails(s, "w1", "/etc/kubernetes/pki/ca.crt exists", "left alone")
		s.wantText(s.on("w1", "cat /etc/kubernetes/pki/ca.crt; rm -r /etc/kubernetes"), "theirs")
		s.wantUntouched("cp1")
	})

	s.step("a corrupt artifact", func(s *scenario) {
		var corrupt string
		s.file.Artifacts.Directory = s.TempDir()
		s.must(filepath.WalkDir(s.lab.Artifacts, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			copied := filepath.Join(s.file.Artifacts.Directory, strings.TrimPrefix(path, s.lab.Artifacts))
			switch {
			case entry.Name() == ".work":
				return fs.SkipDir
			case entry.IsDir():
				return os.MkdirAll(copied, 0o755)
			case entry.Name() != "etcd":
				return os.Symlink(path, copied)
			}
			program, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			program[len(program)/2]++
			corrupt = filepath.Join(s.file.Artifacts.Directory, "etcd")
			return os.WriteFile(copied, program, 0o600)
		}))
		fails(s, corrupt, "is corrupt", "replace")
		s.file.Artifacts.Directory = s.lab.Artifacts
	})

	s.apply()
	s.wantNodesReady()

	s.step("a containerd that does not serve Kubernetes", func(s *scenario) {
		s.copyTo("s1", s.program("containerd"), "/usr/bin/containerd")
		s.on("s1", `mkdir /etc/containerd; echo 'disabled_plugins = ["cri"]' > /etc/containerd/config.toml; systemd-run -p Type=notify containerd`)
		s.setNodes([]string{"cp1"}, []string{"w1", "s1"})
		fails(s, "s1", "disabled_plugins")
	})
}

func TestHostsOfAnotherCluster(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1, Workers: 1, Spare: 1})
	units := s.invocations("*", "cp1", "w1")
	stranger := func(s *scenario, store string) *scenario {
		file := *s.file
		return &scenario{T: s.T, lab: s.lab, file: &file, env: []string{"CKE_STATE_DIR=" + s.lab.Path(store)}}
	}

	s.step("empty store", func(s *scenario) {
		other := stranger(s, "empty")
		s.wantText(other.refused("ckecli", other.applyArgs("--yes")...), "cp1", "w1", "another cluster")
		s.wantText(other.refused("ckecli", "reset", "--yes"), "another cluster")
	})

	s.step("borrowed worker", func(s *scenario) {
		other := stranger(s, "other")
		other.file.Name = "other"
		other.setNodes([]string{"s1"}, []string{"w1"})
		s.wantText(other.refused("ckecli", other.applyArgs("--yes")...), "w1", "another cluster")
		s.wantUntouched("s1")

		other.setNodes([]string{"s1"}, nil)
		other.apply()
		s.setNodes([]string{"cp1"}, []string{"w1", "s1"})
		s.wantText(s.refused("ckecli", s.applyArgs()...), "s1", "another cluster")
		s.setNodes([]string{"cp1"}, []string{"w1"})
		s.apply()
		other.run("ckecli", "plan", "--exit-code")
	})
	s.wantRestarted(units, s.invocations("*", "cp1", "w1"))

	s.step("reset frees the hosts, and can be repeated", func(s *scenario) {
		s.wantPodsTalk("w1", "cp1")
		s.wantText(s.refused("ckecli", "reset", "cp1", "--yes"), "last copy")
		for range 2 {
			s.run("ckecli", "reset", "--yes")
			s.wantUntouched("cp1")
			s.wantUntouched("w1")
		}
		s.apply()
		s.wantPodsTalk("w1", "cp1")
	})
}
