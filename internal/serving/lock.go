package serving

import (
	"fmt"
	"os"
	"syscall"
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
	return hold(dir, syscall.LOCK_EX)
}

// hold locks a file and takes it over: it is closed at unlock, or at once on a failure.
func hold(file *os.File, how int) (unlock func(), err error) {
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return func() {
		// Closing is not enough: a child between fork and exec shares the descriptor.
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		_ = file.Close()
	}, nil
}
