package supply

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/slipway-k8s/slipway/internal/release"
)

const (
	suiteProgram = "e2e.test"
	suitePackage = "k8s.io/kubernetes/test/e2e"
	// The runner must be of the version that the suite was built with.
	runnerPackage = "github.com/onsi/ginkgo/v2/ginkgo"
	sourceLink    = "source"
)

// A Suite is Kubernetes' end-to-end tests, ready to run.
type Suite struct {
	// Dir holds the programs.
	Dir string
}

// Tests returns the path of the program that holds the tests.
func (s Suite) Tests() string { return filepath.Join(s.Dir, suiteProgram) }

// Runner returns the path of ginkgo, which runs the tests side by side.
func (s Suite) Runner() string { return filepath.Join(s.Dir, path.Base(runnerPackage)) }

// Source returns the root of Kubernetes' module.
func (s Suite) Source() string { return filepath.Join(s.Dir, sourceLink) + string(filepath.Separator) }

func (s Suite) has(programs []string) bool {
	return !slices.ContainsFunc(slices.Concat(programs, []string{sourceLink}), func(name string) bool {
		_, err := os.Stat(filepath.Join(s.Dir, name))
		return err != nil
	})
}

// EnsureSuite builds the tests of the set's Kubernetes, and the main packages given, unless they are there.
func EnsureSuite(ctx context.Context, set Set, packages []string, log io.Writer) (Suite, error) {
	version := set.Versions.Kubernetes
	suite := Suite{Dir: filepath.Join(set.Dir, "e2e", version, runtime.GOARCH)}
	packages = slices.Concat(packages, []string{runnerPackage})
	programs := []string{suiteProgram}
	for _, pkg := range packages {
		programs = append(programs, path.Base(pkg))
	}
	if suite.has(programs) {
		return suite, nil
	}
	s := supplier{Set: set, log: log}
	w, err := openWorkspace(ctx, filepath.Join(set.Dir, ".work", "e2e-"+version), func() {
		s.say(release.Kubernetes, "waiting for another run to finish its tests")
	})
	if err != nil {
		return Suite{}, err
	}
	defer w.close()
	if suite.has(programs) {
		return suite, nil
	}
	s.say(release.Kubernetes, "building its tests, which takes minutes")
	r := recipeFor(release.Kubernetes, version)
	var m *module
	err = s.preferShared(ctx, r, func(shared []requirement) (err error) {
		if m, err = r.newModule(ctx, w, shared); err != nil {
			return err
		}
		if err := m.compile(ctx, []string{"test", "-c", "-vet=off"}, filepath.Join(w.output(), suiteProgram), suitePackage); err != nil {
			return err
		}
		return m.compile(ctx, []string{"build"}, w.output()+"/", packages...)
	})
	if err != nil {
		return Suite{}, fmt.Errorf("build the tests of Kubernetes %s: %w", version, err)
	}
	if err := os.Symlink(m.source, filepath.Join(w.output(), sourceLink)); err != nil {
		return Suite{}, err
	}
	return suite, w.publish(programs, suite.Dir)
}
