package supply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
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
	m, err := r.newModule(ctx, w, shared)
	if err != nil {
		return err
	}
	output := w.output() + "/"
	if programs := r.component.Programs(); len(programs) == 1 {
		output += programs[0]
	}
	return m.compile(ctx, []string{"build"}, output, r.packages...)
}

// A module is a folder in which a recipe's packages can be compiled.
type module struct {
	recipe recipe
	dir    string
	env    []string
	// source is where the go command unpacked the recipe's own module.
	source string
}

func (r recipe) newModule(ctx context.Context, w *workspace, shared []requirement) (*module, error) {
	if !installed("go") {
		return nil, errors.New("the go command is not on PATH: install Go")
	}
	dir, err := os.MkdirTemp(w.dir, "module")
	if err != nil {
		return nil, err
	}
	m := &module{recipe: r, dir: dir, env: []string{"GOWORK=off", "GOOS=linux", "GOARCH=" + runtime.GOARCH, "GOTMPDIR=" + w.dir, "CGO_ENABLED=0"}}
	if r.cgo {
		m.env = append(m.env, "CGO_ENABLED=1")
	}
	upstream, err := m.download(ctx)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), r.goMod(upstream, shared), 0o644); err != nil {
		return nil, err
	}
	if r.main != "" {
		err = os.WriteFile(filepath.Join(dir, "main.go"), []byte(r.main), 0o644)
	}
	return m, err
}

// download fetches the recipe's module, and returns its go.mod.
func (m *module) download(ctx context.Context) (goMod, error) {
	// A go.mod here keeps the go command from finding one in a parent folder.
	if err := os.WriteFile(filepath.Join(m.dir, "go.mod"), []byte("module supply\n"), 0o644); err != nil {
		return goMod{}, err
	}
	out, err := run(ctx, m.dir, m.env, "go", "mod", "download", "-json", m.recipe.module+"@v"+m.recipe.version)
	if err != nil {
		return goMod{}, err
	}
	var download struct{ GoMod, Dir string }
	if err := json.Unmarshal(out, &download); err != nil {
		return goMod{}, err
	}
	m.source = download.Dir
	return readGoMod(ctx, m.dir, download.GoMod)
}

// compile runs the go command's verb, with the recipe's flags.
func (m *module) compile(ctx context.Context, verb []string, output string, packages ...string) error {
	flags := []string{"-mod=mod", "-trimpath", "-buildvcs=false", "-tags=" + m.recipe.tags,
		"-ldflags=-s -w " + strings.Join(m.recipe.ldflags, " "), "-o", output}
	_, err := run(ctx, m.dir, m.env, "go", slices.Concat(verb, flags, packages)...)
	return err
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
