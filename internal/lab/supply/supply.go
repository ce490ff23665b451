// Package supply fills an artifact directory for the lab without any download
// site: programs come from conda-forge or are built from their Go modules.
//
// A component appears in the directory whole or not at all, so a run may be
// killed at any point, and several may run at once.
package supply

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/slipway-k8s/slipway/internal/release"
)

// packagedKubernetes is the default where conda-forge can supply it, since a
// build of Kubernetes takes many minutes.
const packagedKubernetes = "1.34.3"

// Options says what Ensure supplies. The zero value asks for the defaults.
type Options struct {
	// KubernetesVersion is as for release.For, except that empty means the quickest to get.
	KubernetesVersion string
	// Dir is the directory to fill. Empty means DefaultDir.
	Dir string
	// Log receives a line for each step. Nil discards them.
	Log io.Writer
}

// A Set is a filled artifact directory, for this machine's architecture.
type Set struct {
	Dir      string
	Versions release.Versions
}

// Path returns where the named program is.
func (s Set) Path(name string) string {
	return filepath.Join(s.folder(release.Program{Name: name}.Component()), name)
}

func (s Set) folder(c release.Component) string {
	return filepath.Join(s.Dir, string(c), s.Versions.Of(c), runtime.GOARCH)
}

func (s Set) has(c release.Component) bool {
	for _, name := range c.Programs() {
		for _, path := range []string{s.Path(name), s.Path(name) + checksumSuffix} {
			if info, err := os.Stat(path); err != nil || info.Size() == 0 {
				return false
			}
		}
	}
	return true
}

// DefaultDir returns the "artifacts" folder in $CKE_CACHE_DIR, or else in the user's cache.
func DefaultDir() (string, error) {
	cache := os.Getenv("CKE_CACHE_DIR")
	if cache == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("find a cache folder: %w; set CKE_CACHE_DIR", err)
		}
		cache = filepath.Join(base, "slipway")
	}
	return filepath.Join(cache, "artifacts"), nil
}

// Ensure gets every program that the directory lacks.
func Ensure(ctx context.Context, o Options) (Set, error) {
	if o.Log == nil {
		o.Log = io.Discard
	}
	set, err := choose(ctx, o)
	if err != nil {
		return Set{}, err
	}
	s := supplier{Set: set, log: o.Log}
	if !s.has(release.Runc) {
		// A missing package should not be found out after minutes of building.
		if err := s.ensureCToolchain(ctx); err != nil {
			return Set{}, err
		}
	}
	for _, c := range release.Components {
		if err := s.ensure(ctx, c); err != nil {
			return Set{}, fmt.Errorf("supply %s %s: %w", c, set.Versions.Of(c), err)
		}
	}
	return set, nil
}

func choose(ctx context.Context, o Options) (set Set, err error) {
	if o.Dir == "" {
		if o.Dir, err = DefaultDir(); err != nil {
			return Set{}, err
		}
	}
	if set.Dir, err = filepath.Abs(o.Dir); err != nil {
		return Set{}, err
	}
	if o.KubernetesVersion == "" {
		if set.Versions, err = release.For(packagedKubernetes); err != nil {
			return Set{}, err
		}
		if set.has(release.Kubernetes) || checkConda(ctx, packagedKubernetes) == nil {
			return set, nil
		}
	}
	set.Versions, err = release.For(o.KubernetesVersion)
	return set, err
}

type supplier struct {
	Set
	log io.Writer
}

func (s supplier) say(c release.Component, format string, args ...any) {
	_, _ = fmt.Fprintf(s.log, "%s %s: %s\n", c, s.Versions.Of(c), fmt.Sprintf(format, args...))
}

func (s supplier) ensure(ctx context.Context, c release.Component) error {
	if s.has(c) {
		s.say(c, "already there")
		return nil
	}
	w, err := openWorkspace(ctx, filepath.Join(s.Dir, ".work", string(c)+"-"+s.Versions.Of(c)), func() {
		s.say(c, "waiting for another run to finish it")
	})
	if err != nil {
		return err
	}
	defer w.close()
	if s.has(c) {
		s.say(c, "already there")
		return nil
	}
	start := time.Now()
	if err := s.obtain(ctx, c, w); err != nil {
		return err
	}
	if err := w.publish(c.Programs(), s.folder(c)); err != nil {
		return err
	}
	s.say(c, "done in %s", time.Since(start).Round(time.Second))
	return nil
}

func (s supplier) obtain(ctx context.Context, c release.Component, w *workspace) error {
	version := s.Versions.Of(c)
	if c == release.Kubernetes {
		err := checkConda(ctx, version)
		if err == nil {
			s.say(c, "installing from conda-forge")
			return installFromConda(ctx, version, w)
		}
		s.say(c, "%v; a first build takes over 10 minutes on two cores", err)
	}
	r := recipeFor(c, version)
	s.say(c, "building from the Go module %s", r.module)
	return s.preferShared(ctx, r, func(shared []requirement) error { return r.build(ctx, w, shared) })
}

// preferShared builds with Slipway's library versions, or failing that with the recipe's own.
func (s supplier) preferShared(ctx context.Context, r recipe, build func(shared []requirement) error) error {
	if shared := r.shareable(productRequirements(ctx)); len(shared) > 0 {
		if err := build(shared); err == nil || ctx.Err() != nil {
			return err
		}
		s.say(r.component, "the build failed with Slipway's library versions; trying its own")
	}
	return build(nil)
}
