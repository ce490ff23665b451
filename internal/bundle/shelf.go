package bundle

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/filelock"
)

const (
	idLength = 12
	// workName is the folder of a bundle that is coming or going. Whoever holds the lock owns it.
	workName = ".unfinished"
)

// A Shelf is the imported bundles of an artifact cache. Processes may share it, and readers take no lock.
type Shelf struct {
	CacheDir string
	// Waiting, if set, is called once if another process is changing the shelf.
	Waiting func()
}

// Imported is a bundle on a Shelf. Its ID is the start of its file's SHA-256.
type Imported struct {
	artifact.Bundle
	Manifest Manifest
	// Unread says why there is no Manifest.
	Unread error
}

// List returns the bundles, the latest first.
func (s Shelf) List() ([]Imported, error) {
	bundles, err := artifact.Bundles(s.CacheDir)
	var list []Imported
	for _, b := range bundles {
		m, err := manifestIn(b.Dir)
		list = append(list, Imported{b, m, err})
	}
	return list, err
}

func manifestIn(dir string) (Manifest, error) {
	file, err := os.Open(filepath.Join(dir, manifestName))
	if err != nil {
		return Manifest{}, err
	}
	defer func() { _ = file.Close() }()
	m, err := readManifest(file)
	if err != nil {
		return Manifest{}, err
	}
	return m, nil
}

// Remove deletes a bundle of the List. Programs that others hold too stay with those.
func (s Shelf) Remove(ctx context.Context, b Imported) error {
	work, unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Rename(b.Dir, work); err != nil {
		return err
	}
	return errors.Join(atomicfile.SyncDir(filepath.Dir(work)), os.RemoveAll(work))
}

// lock returns the path of the work folder, having removed one that a killed process left.
func (s Shelf) lock(ctx context.Context) (work string, unlock func(), err error) {
	path := artifact.BundlesDir(s.CacheDir)
	if err := os.MkdirAll(path, 0o755); err != nil {
		return "", nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return "", nil, err
	}
	lock, err := filelock.Await(ctx, dir, s.Waiting)
	if err != nil {
		return "", nil, err
	}
	work = filepath.Join(path, workName)
	if err := os.RemoveAll(work); err != nil {
		lock.Release()
		return "", nil, err
	}
	return work, lock.Release, nil
}
