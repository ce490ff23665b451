// Package testimages rebuilds the container images that Kubernetes' conformance tests run, for a lab that reaches no registry.
//
// They are stand-ins: the programs come from the Kubernetes module under test, whatever an image's tag says,
// and one Debian layer replaces every userland, Alpine's included. An image that no conformance test starts is left out.
package testimages

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/images"
)

// Packages are the main packages whose programs Options.Programs must hold.
var Packages = []string{
	"k8s.io/kubernetes/test/images/agnhost",
	"k8s.io/kubernetes/test/images/nonewprivs",
	"k8s.io/sample-apiserver",
}

// Options says where Build finds its inputs.
type Options struct {
	// Dir is the cache. It belongs to Build, which removes outdated archives from it.
	Dir string
	// Source is the root of the k8s.io/kubernetes module.
	Source string
	// Programs is a folder of static programs, named by the last element of each of Packages.
	Programs string
	// Etcd is the path of a static etcd.
	Etcd string
	// Names is the output of "e2e.test --list-images", one full reference each.
	Names []string
	// Log gets a line before each slow step. It may be nil.
	Log io.Writer
}

// Build returns the path of an OCI archive of the images, which it writes unless the cache has it.
// It needs root, and the first time a Debian mirror.
func Build(ctx context.Context, o Options) (string, error) {
	if o.Log == nil {
		o.Log = io.Discard
	}
	specs, err := choose(recipes(o), o.Names)
	if err != nil {
		return "", err
	}
	base, err := userland(ctx, filepath.Join(o.Dir, "debian"), o.Log)
	if err != nil {
		return "", err
	}
	for i, spec := range specs {
		specs[i].Base = append([][]images.File{base}, spec.Base...)
	}
	// In one archive, a host reads each shared layer once.
	archive, err := store(o.Dir, specs, o.Log)
	if err != nil {
		return "", fmt.Errorf("assemble the test images: %w", err)
	}
	return archive, nil
}

// store names the archive after its content, so that any change to a recipe or a program gives a new one.
func store(dir string, specs []images.Spec, log io.Writer) (string, error) {
	hash := sha256.New()
	if err := images.Assemble(hash, specs...); err != nil {
		return "", err
	}
	path := filepath.Join(dir, fmt.Sprintf("images-%x.tar", hash.Sum(nil)[:6]))
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return path, err
	}
	_, _ = fmt.Fprintf(log, "assembling %d test images\n", len(specs))
	outdated, _ := filepath.Glob(filepath.Join(dir, "images-*.tar"))
	for _, old := range outdated {
		_ = os.Remove(old) // It only costs space.
	}
	file, err := atomicfile.Create(path, 0o644)
	if err != nil {
		return "", err
	}
	defer file.Discard()
	if err := images.Assemble(file, specs...); err != nil {
		return "", err
	}
	return path, file.Commit()
}
