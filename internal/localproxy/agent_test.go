package localproxy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestAgentComesFromAnImportedBundle(t *testing.T) {
	t.Setenv("PATH", "")
	stateDir, content := t.TempDir(), []byte(testkit.Program(runtime.GOARCH, "cke-node"))
	path := filepath.Join(artifact.BundlesDir(filepath.Join(stateDir, "artifacts")), "a", artifact.AgentProgram(runtime.GOARCH).Path())
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testkit.Must(t, os.WriteFile(path, content, 0o755))
	testkit.Must(t, os.WriteFile(path+".sha256", fmt.Appendf(nil, "%x", sha256.Sum256(content)), 0o644))
	if agent, err := findAgent(t.Context(), stateDir); err != nil || agent.Path != path {
		t.Errorf("got %+v, %v", agent, err)
	}

	t.Chdir(stateDir)
	_, err := findAgent(t.Context(), "")
	testkit.WantError(t, err, "found no cke-node")
}
