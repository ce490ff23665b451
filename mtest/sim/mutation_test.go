//go:build mutation

package sim

import (
	"cmp"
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

// mutant is the code with a safety check taken out.
type mutant struct {
	name string
	// breaks is the promise that must break, so that an unrelated failure cannot pass for a kill.
	breaks promise
	// The seeds of one theme are tried, beginning with one that has killed the mutant before.
	theme string
	from  int
	// Where checks back one another up, they are taken out together.
	edits []edit
}

// edit replaces text that must occur exactly once in the file.
type edit struct{ file, old, new string }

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
	for i, e := range m.edits {
		original := filepath.Join(root, e.file)
		source, err := os.ReadFile(cmp.Or(replacements[original], original))
		if err != nil {
			t.Fatal(err)
		}
		if count := strings.Count(string(source), e.old); count != 1 {
			t.Fatalf("%s has %q %d times, and must have it once", e.file, e.old, count)
		}
		replacements[original] = write(t, dir, strconv.Itoa(i)+".go", strings.Replace(string(source), e.old, e.new, 1))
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
