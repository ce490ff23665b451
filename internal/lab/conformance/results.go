package conformance

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
)

const resultsFile = "results.json"

type state string

const (
	passed  state = "passed"
	failed  state = "failed"
	skipped state = "skipped"
	notRun  state = ""
)

// An outcome is the last result of a test.
type outcome struct {
	State   state   `json:"state"`
	Seconds float64 `json:"seconds,omitempty"`
	Message string  `json:"message,omitempty"`
	Run     string  `json:"run"`
	Build   string  `json:"build"`
	// FailedBefore counts the earlier runs in which the test failed.
	FailedBefore int `json:"failed_before,omitempty"`
}

// results holds the outcomes of all runs, by the tests' names, and adds those of one more.
type results struct {
	path, run, build string

	mu     sync.Mutex
	byTest map[string]outcome
}

func newResults(path, run, build string) *results {
	return &results{path: path, run: run, build: build, byTest: map[string]outcome{}}
}

func (r *results) load() error {
	data, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &r.byTest); err != nil || r.byTest == nil {
		return errors.Join(fmt.Errorf("%s holds no results: start over with --fresh", r.path), err)
	}
	return nil
}

func (r *results) save() error {
	data, err := json.MarshalIndent(r.byTest, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(r.path, data, 0o644)
}

// record saves outcomes. A run may tell of a test twice, and the telling with details stands.
func (r *results) record(outcomes map[string]outcome) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, now := range outcomes {
		before := r.byTest[name]
		now.Run, now.Build, now.FailedBefore = r.run, r.build, before.FailedBefore
		if before.Run == r.run && before.Seconds > 0 {
			continue
		}
		if before.Run != r.run && before.State == failed {
			now.FailedBefore++
		}
		r.byTest[name] = now
	}
	return r.save()
}

func (r *results) of(name string) outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byTest[name]
}

func (r *results) notPassed(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r.of(name).State == passed })
}

func (r *results) summary(all []string) string {
	var text strings.Builder
	count, builds := map[state]int{}, map[string]bool{}
	for _, name := range all {
		o := r.of(name)
		count[o.State]++
		switch {
		case o.State == notRun:
			continue
		case o.State != passed:
			fmt.Fprintf(&text, "%s: %s\n", o.State, name)
		case o.FailedBefore > 0:
			fmt.Fprintf(&text, "passed at try %d: %s\n", o.FailedBefore+1, name)
		}
		builds[o.Build] = true
	}
	fmt.Fprintf(&text, "%d of %d passed; %d failed, %d skipped, %d not run.\n", count[passed], len(all), count[failed], count[skipped], count[notRun])
	if len(builds) > 1 {
		fmt.Fprintf(&text, "The results come from %d builds of Slipway.\n", len(builds))
	}
	return text.String()
}

// identifyBuild names the programs under test by their content.
func identifyBuild(dir string) (string, error) {
	sum := sha256.New()
	for _, program := range []string{"cke", "ckecli", "cke-node"} {
		data, err := os.ReadFile(filepath.Join(dir, program))
		if err != nil {
			return "", fmt.Errorf("%w: run `make build`", err)
		}
		sum.Write(data)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil)), nil
}
