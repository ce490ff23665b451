// Package filelock takes advisory locks on files and folders.
//
// A lock excludes other processes and other holders in this one alike. It lasts until
// Release, or until the process ends in any way, so a killed holder leaves nothing to clean up.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/wait"
)

// ErrHeld means that somebody else has the lock.
var ErrHeld = errors.New("locked by another program")

// A Mode says whether a lock admits other holders.
type Mode int

// Shared admits other Shared holders, and Exclusive nobody.
const (
	Shared    Mode = syscall.LOCK_SH
	Exclusive Mode = syscall.LOCK_EX
)

const pollInterval = 40 * time.Millisecond

// A Lock is held on an open file, which it owns.
type Lock struct{ file *os.File }

// Try locks file, or fails at once with ErrHeld. It closes file if it fails.
func Try(file *os.File, mode Mode) (*Lock, error) {
	if err := try(file, mode); err != nil {
		_ = file.Close()
		return nil, err
	}
	return &Lock{file}, nil
}

// Await locks file exclusively, and calls waiting, if set, once if it has to wait. It closes file if it fails.
func Await(ctx context.Context, file *os.File, waiting func()) (*Lock, error) {
	err := try(file, Exclusive)
	if errors.Is(err, ErrHeld) && waiting != nil {
		waiting()
	}
	// It polls, because a blocking flock cannot be cancelled.
	for errors.Is(err, ErrHeld) {
		if err = wait.Sleep(ctx, pollInterval); err == nil {
			err = try(file, Exclusive)
		}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &Lock{file}, nil
}

func try(file *os.File, mode Mode) error {
	err := syscall.Flock(int(file.Fd()), int(mode)|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrHeld
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return nil
}

// Release ends the lock and closes its file. It does nothing on a nil Lock.
func (l *Lock) Release() {
	if l == nil {
		return
	}
	// Closing is not enough: a child between fork and exec shares the descriptor.
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	_ = l.file.Close()
}
