package supply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const productModule = "github.com/slipway-k8s/slipway"

type requirement struct{ Path, Version string }

// goMod is the output of `go mod edit -json`.
type goMod struct {
	Module  struct{ Path string }
	Go      string
	Require []requirement
}

func readGoMod(ctx context.Context, dir string, file ...string) (mod goMod, err error) {
	out, err := run(ctx, dir, nil, "go", append([]string{"mod", "edit", "-json"}, file...)...)
	if err != nil {
		return mod, err
	}
	return mod, json.Unmarshal(out, &mod)
}

// productRequirements returns Slipway's library versions when the working
// directory is in its source tree, and otherwise nothing.
func productRequirements(ctx context.Context) []requirement {
	mod, err := readGoMod(ctx, "")
	if err != nil || mod.Module.Path != productModule {
		return nil
	}
	return mod.Require
}

// build compiles r into w's output folder, with libraries no older than shared.
func (r recipe) build(ctx context.Context, w *workspace, shared []requirement) error {
	if !installed("go") {
		return errors.New("the go command is not on PATH: install Go")
	}
	dir, err := os.MkdirTemp(w.dir, "module")
	if err != nil {
		return err
	}
	env := []string{"GOWORK=off", "GOOS=linux", "GOARCH=" + runtime.GOARCH, "GOTMPDIR=" + w.dir, "CGO_ENABLED=0"}
	if r.cgo {
		env = append(env, "CGO_ENABLED=1")
	}
	upstream, err := r.upstreamGoMod(ctx, dir, env)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), r.goMod(upstream, shared), 0o644); err != nil {
		return err
	}
	if r.main != "" {
		if err := os.WriteFile(filepath.Join(dir, "main.go"), []byte(r.main), 0o644); err != nil {
			return err
		}
	}
	output := w.output() + "/"
	if programs := r.component.Programs(); len(programs) == 1 {
		output += programs[0]
	}
	args := []string{"build", "-mod=mod", "-trimpath", "-buildvcs=false", "-tags=" + r.tags,
		"-ldflags=-s -w " + strings.Join(r.ldflags, " "), "-o", output}
	_, err = run(ctx, dir, env, "go", append(args, r.packages...)...)
	return err
}

func (r recipe) upstreamGoMod(ctx context.Context, dir string, env []string) (goMod, error) {
	// A go.mod here keeps the go command from finding one in a parent folder.
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module supply\n"), 0o644); err != nil {
		return goMod{}, err
	}
	out, err := run(ctx, dir, env, "go", "mod", "download", "-json", r.module+"@v"+r.version)
	if err != nil {
		return goMod{}, err
	}
	var download struct{ GoMod string }
	if err := json.Unmarshal(out, &download); err != nil {
		return goMod{}, err
	}
	return readGoMod(ctx, dir, download.GoMod)
}

// goMod writes the module that r is built in. It takes upstream's Go version,
// which decides the program's GODEBUG defaults.
func (r recipe) goMod(upstream goMod, shared []requirement) []byte {
	text := fmt.Appendf(nil, "module supply\ngo %s\nrequire %s v%s\n", upstream.Go, r.module, r.version)
	for _, req := range shared {
		text = fmt.Appendf(text, "require %s %s\n", req.Path, req.Version)
	}
	for _, req := range upstream.Require {
		// Kubernetes names its own libraries by a version that exists only in its tree.
		if req.Version == "v0.0.0" && strings.HasPrefix(req.Path, "k8s.io/") {
			text = fmt.Appendf(text, "require %[1]s %[2]s\nreplace %[1]s v0.0.0 => %[1]s %[2]s\n", req.Path, r.stagingVersion())
		}
	}
	return text
}
