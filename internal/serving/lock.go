package serving

import (
	"context"
	"os"

	"github.com/slipway-k8s/slipway/internal/filelock"
)

// lockFolder makes the folder, closed to other users, and keeps other daemons from changing it until unlock.
func lockFolder(path string) (unlock func(), err error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	lock, err := filelock.Await(context.Background(), dir, nil) // A holder only writes a few small files.
	return lock.Release, err
}
