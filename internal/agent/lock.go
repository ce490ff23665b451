package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

// lockDir lies outside all that Reset deletes, or two agents could lock different files of one name.
const lockDir = "/run/slipway-locks"

// Locks are taken in this order: nodeLock, a service's lock, fenceLock, sharedLock.
const (
	// nodeLock is shared by the calls that change something, and held alone by Reset.
	nodeLock = "node"
	// fenceLock is shared by the steps that change something, and held alone to change the claim or token.
	fenceLock = "fence"
	// sharedLock guards what services have in common: files, programs, pending keys and accounts.
	sharedLock = "shared"
)

const (
	shared    = syscall.LOCK_SH
	exclusive = syscall.LOCK_EX
)

// locked runs do under a lock that excludes other agents and other calls of this one alike.
func (m *machine) locked(ctx context.Context, name string, how int, do func() error) error {
	if err := os.MkdirAll(m.at(lockDir), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(m.at(lockDir, name), os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	err = poll(ctx, 5*time.Millisecond, func() (bool, error) {
		err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return false, nil
		}
		return true, errors.Join(err, ctx.Err())
	})
	if err != nil {
		return fmt.Errorf("wait for the lock %s/%s: %w", lockDir, name, err)
	}
	return do()
}

// withService runs do while nobody else changes the service. Each step of do must still pass the fence.
func (a *agent) withService(ctx context.Context, name service.Name, do func() error) error {
	if err := unitfile.CheckName("service", string(name)); err != nil {
		return err
	}
	if err := a.fence.change(ctx, func() error { return nil }); err != nil {
		return err
	}
	return a.locked(ctx, nodeLock, shared, func() error { return a.locked(ctx, name.Unit(), exclusive, do) })
}

// changeShared runs do as one step that changes what services have in common.
func (a *agent) changeShared(ctx context.Context, do func() error) error {
	return a.locked(ctx, nodeLock, shared, func() error {
		return a.fence.change(ctx, func() error { return a.locked(ctx, sharedLock, exclusive, do) })
	})
}
