package artifact

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/version"
)

var agents inspector

// Agent is a cke-node program.
type Agent struct {
	File
	// Dynamic means that it needs the libraries of the machine that built it.
	Dynamic bool
}

// AgentProgram is the cke-node of this version of Slipway.
func AgentProgram(arch string) release.Program {
	return release.Program{Name: release.NodeAgent, Version: version.Version, Arch: arch}
}

func agentFileName(arch string) string { return release.NodeAgent + "-linux-" + arch }

// NodeAgent returns the cke-node for arch that is installed on this machine: cke-node-linux-<arch>, or a cke-node that is built
// for arch, beside the running program, in ../lib/slipway from there, or on PATH. A static build goes before any dynamic one.
func NodeAgent(arch string) (Agent, error) { return findNodeAgent(agentDirs(), arch) }

// NodeAgent is the installed cke-node or, without a static one, this version's from an imported bundle, a directory or a mirror.
func (c *Cache) NodeAgent(ctx context.Context, src Source, arch string) (Agent, error) {
	installed, err := NodeAgent(arch)
	if err == nil && !installed.Dynamic || checkArchSupported(arch) != nil {
		return installed, err
	}
	supplied, unsupplied := c.suppliedAgent(ctx, src, AgentProgram(arch))
	switch {
	case unsupplied == nil && (err != nil || !supplied.Dynamic):
		return supplied, nil
	case err == nil:
		return installed, nil
	case errors.Is(unsupplied, errNoBundles):
		return Agent{}, err
	}
	return Agent{}, fmt.Errorf("%s; %w", err.Error(), unsupplied)
}

func (c *Cache) suppliedAgent(ctx context.Context, src Source, p release.Program) (Agent, error) {
	var file File
	var err error
	if src.Mirror != "" || src.Directory != "" {
		file, err = c.fetch(ctx, src, p, "")
	} else {
		file, err = c.fromBundles(p, "") // The official sites do not have it.
	}
	if err != nil {
		return Agent{}, err
	}
	found, err := c.inspector.inspect(file.Path)
	return Agent{file, found.dynamic}, err
}

func agentDirs() []string {
	self, _ := os.Executable() // Without it, only PATH is left.
	return append(dirsAround(self), filepath.SplitList(os.Getenv("PATH"))...)
}

func dirsAround(executable string) []string {
	if resolved, err := filepath.EvalSymlinks(executable); err == nil {
		executable = resolved
	}
	dir := filepath.Dir(executable)
	return []string{dir, filepath.Join(dir, "..", "lib", "slipway")}
}

func findNodeAgent(dirs []string, arch string) (Agent, error) {
	if err := checkArchSupported(arch); err != nil {
		return Agent{}, err
	}
	var dynamic Agent
	var unfit []string
	for _, dir := range dirs {
		// The agent runs as root on every node, so the working directory must not supply it.
		if !filepath.IsAbs(dir) {
			continue
		}
		for _, path := range []string{filepath.Join(dir, agentFileName(arch)), filepath.Join(dir, release.NodeAgent)} {
			found, err := agents.inspect(path)
			if err == nil {
				err = found.checkArch(path, arch)
			}
			switch {
			case err == nil && !found.dynamic:
				return Agent{File: found.File}, nil
			case err == nil && dynamic.Path == "":
				dynamic = Agent{found.File, true}
			case err == nil, errors.Is(err, fs.ErrNotExist):
			case found.arch != "" && filepath.Base(path) == release.NodeAgent:
				// It is rightly there for nodes of its own architecture.
			default:
				unfit = append(unfit, "; "+err.Error())
			}
		}
	}
	if dynamic.Path != "" {
		return dynamic, nil
	}
	return Agent{}, permanentf("found no cke-node of Slipway %s for linux/%s: install that version's package, or import a bundle that holds it, "+
		"or in that version's source run `CGO_ENABLED=0 GOOS=linux GOARCH=%[2]s go build -o %s ./cmd/cke-node` and put the file beside this program or on PATH%s",
		version.Version, arch, agentFileName(arch), strings.Join(unfit, ""))
}
