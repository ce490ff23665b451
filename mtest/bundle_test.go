//go:build mtest

package mtest

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// TestBundle gives a controller nothing but a bundle: no artifacts, no cke-node, and a proxy that lets no download through.
func TestBundle(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1})
	file, alone := filepath.Join(s.TempDir(), "k8s.bundle"), s.TempDir()
	var digest string
	s.figure("bundle create", func() { digest = s.run("ckecli", "bundle", "create", "--cluster", s.save(), file) })
	info, err := os.Stat(file)
	s.must(err)
	s.Logf("the file has %d MiB:\n%s", info.Size()>>20, s.run("ckecli", "bundle", "show", file))

	s.run("cp", "../bin/cke", "../bin/ckecli", alone)
	proxy := s.serveInLab("cp1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the controller asked for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	s.env = []string{"PATH=" + alone, "HTTPS_PROXY=" + proxy, "NO_PROXY=", "no_proxy="}
	s.file.Artifacts = slipway.Artifacts{}

	s.step("without cke-node, the error says how to get it", func(s *scenario) {
		s.wantText(s.refused("ckecli", "preflight", s.save()), "found no cke-node", "import a bundle")
	})
	daemon := s.daemon()
	s.step("a running daemon builds the cluster from what is imported", func(s *scenario) {
		s.run("ckecli", "cluster", "set", s.save())
		s.awaitStatus("the lack of cke-node", func(status slipway.ClusterStatus) bool {
			return len(status.Nodes) == 1 && strings.Contains(status.Nodes[0].Unknown, "found no cke-node")
		})
		s.figure("bundle import", func() { s.run("ckecli", "bundle", "import", "--sha256", digest, file) })
		s.must(os.Remove(file))
		s.awaitConverged()
		s.wantPodsTalk("cp1", "cp1")
	})
	s.step("commands find cke-node there too", func(s *scenario) {
		s.must(daemon.Process.Signal(os.Interrupt))
		s.awaitExit(daemon)
		s.run("ckecli", "etcd", "status")
		s.apply()
		s.run("ckecli", "reset", "--yes")
		s.wantText(s.run("ckecli", "bundle", "list"), digest[:12])
	})
}
