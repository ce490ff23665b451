//go:build mtest

package mtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// TestInit shows that what init chooses gives a cluster that runs pods, on one host and in both families.
func TestInit(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, IPFamily: lab.DualStack})
	list, written, host := filepath.Join(t.TempDir(), "hosts"), filepath.Join(t.TempDir(), "cluster.yml"), s.file.Nodes[0]
	s.must(os.WriteFile(list, fmt.Appendf(nil, "127.0.0.1 localhost\n%s cp1\n%s cp1\n", host.Address, host.SecondaryAddress), 0o600))
	s.run("ckecli", "init", "--file", list, "--output", written, "--user", lab.User,
		"--key-file", s.lab.Path(lab.KeyFile), "--kubernetes-version", s.file.KubernetesVersion)
	file, _, err := clusterfile.Load(written)
	s.must(err)

	// The lab has no internet, and its hosts share a kernel and a disk.
	file.Artifacts, file.SSH.ConfigFiles, file.SSH.KnownHostsFiles = s.file.Artifacts, s.file.SSH.ConfigFiles, s.file.SSH.KnownHostsFiles
	file.Options.Kubelet.Config, file.Options.Proxy.Config = s.file.Options.Kubelet.Config, s.file.Options.Proxy.Config
	s.file = file

	s.run("ckecli", "preflight", s.save())
	s.apply()
	text := s.run("ckecli", "smoke-test")
	s.Log("\n" + text)
	s.wantText(text, "The smoke test passed, on 1 node", "0 failed")
}
