package sim

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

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

// apply returns the mutated text of each file that the mutant edits.
func (m mutant) apply(t *testing.T) map[string]string {
	t.Helper()
	sources := map[string]string{}
	for _, e := range m.edits {
		source, edited := sources[e.file]
		if !edited {
			original, err := os.ReadFile(filepath.Join("../..", e.file))
			if err != nil {
				t.Fatal(err)
			}
			source = string(original)
		}
		if count := strings.Count(source, e.old); count != 1 {
			t.Fatalf("%s has %q %d times, and must have it once", e.file, e.old, count)
		}
		sources[e.file] = strings.Replace(source, e.old, e.new, 1)
	}
	return sources
}

// TestMutationsApply notices at once when the code moves from under a mutant, since TestMutants is slow and seldom run.
func TestMutationsApply(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) { m.apply(t) })
	}
}
