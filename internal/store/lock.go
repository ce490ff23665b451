package store

import (
	"context"
	"os"

	"github.com/slipway-k8s/slipway/internal/filelock"
)

func openLockFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
}

func tryLock(path string, mode filelock.Mode) (*filelock.Lock, error) {
	file, err := openLockFile(path)
	if err != nil {
		return nil, err
	}
	return filelock.Try(file, mode)
}

func awaitLock(ctx context.Context, path string) (*filelock.Lock, error) {
	file, err := openLockFile(path)
	if err != nil {
		return nil, err
	}
	return filelock.Await(ctx, file, nil)
}
