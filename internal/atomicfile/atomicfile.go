// Package atomicfile replaces files so that a reader, or a machine that lost power, finds either
// the whole old content or the whole new content.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a file being written beside its destination. Nobody sees it until Commit.
type File struct {
	*os.File
	destination string
	committed   bool
}

// Create starts a replacement for path. The caller must defer Discard.
func Create(path string, mode fs.FileMode) (*File, error) {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-*")
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	pending := &File{File: f, destination: path}
	if err := f.Chmod(mode); err != nil {
		pending.Discard()
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	return pending, nil
}

// Commit makes the content durable and puts it in place.
func (f *File) Commit() error {
	err := errors.Join(f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), f.destination)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", f.destination, err)
	}
	f.committed = true
	return SyncDir(filepath.Dir(f.destination))
}

// Discard removes the unfinished file. After Commit it does nothing.
func (f *File) Discard() {
	if !f.committed {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
}

// Write replaces path with data.
func Write(path string, data []byte, mode fs.FileMode) error {
	f, err := Create(path, mode)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(data); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return f.Commit()
}

// SyncDir makes the creations, renames and removals in dir durable.
func SyncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
