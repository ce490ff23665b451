//go:build mutation

package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

var searchFlag = flag.Duration("search", 5*time.Minute, "how long to look for a seed that kills a mutant")

var killedBy = regexp.MustCompile(`seed (\d+) breaks (.*)`)

func TestMutants(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			binary := m.build(t, root)
			search := exec.CommandContext(t.Context(), binary, "-test.run=TestSeeds", "-for", searchFlag.String(), "-from", strconv.Itoa(m.from), "-theme", m.theme)
			output, err := search.CombinedOutput()
			match := killedBy.FindSubmatch(output)
			if err == nil || match == nil {
				t.Fatalf("no promise broke:\n%s", output)
			}
			if !strings.HasPrefix(string(match[2]), string(m.breaks)) {
				t.Fatalf("%s should break, but %s", m.breaks, output)
			}
			seed, err := strconv.ParseUint(string(match[1]), 10, 64)
			if err != nil {
				t.Fatal(err)
			}
			if result := Run(seed); result.Failure != "" {
				t.Fatalf("it fails without the mutation too: %s", report(seed, result, tailLength))
			}
			t.Logf("killed by seed %d: %s", seed, match[2])
		})
	}
}

// build compiles the simulator with the mutation laid over the checkout, which stays as it is.
func (m mutant) build(t *testing.T, root string) (binary string) {
	t.Helper()
	dir, replacements := t.TempDir(), map[string]string{}
	for file, source := range m.apply(t) {
		replacements[filepath.Join(root, file)] = write(t, dir, strconv.Itoa(len(replacements))+".go", source)
	}
	encoded, err := json.Marshal(struct{ Replace map[string]string }{replacements})
	if err != nil {
		t.Fatal(err)
	}
	overlay := write(t, dir, "overlay.json", string(encoded))
	binary = filepath.Join(dir, "sim.test")
	compile := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, ".")
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("it does not compile: %v\n%s", err, output)
	}
	return binary
}

func write(t *testing.T, dir, name, content string) (path string) {
	t.Helper()
	path = filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
