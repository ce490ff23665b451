package bundle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	idLength = 12
	// workName is the folder of a bundle that is coming or going. Whoever holds the lock owns it.
	workName  = ".unfinished"
	lockPause = 100 * time.Millisecond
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
	unlock = func() {
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_UN) // Closing is not enough while a forked child shares it.
		_ = dir.Close()
	}
	work = filepath.Join(path, workName)
	if err = s.awaitLock(ctx, dir); err == nil {
		err = os.RemoveAll(work)
	}
	if err != nil {
		unlock()
		return "", nil, err
	}
	return work, unlock, nil
}

// awaitLock polls, because a blocking flock cannot be cancelled.
func (s Shelf) awaitLock(ctx context.Context, dir *os.File) error {
	for first := true; ; first = false {
		switch err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return fmt.Errorf("lock %s: %w", dir.Name(), err)
		case first && s.Waiting != nil:
			s.Waiting()
		}
		if err := wait.Sleep(ctx, lockPause); err != nil {
			return err
		}
	}
}
