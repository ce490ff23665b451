package filelock

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func open(t *testing.T, path string) *os.File {
	t.Helper()
	file, err := os.Open(path)
	testkit.Must(t, err)
	return file
}

func hold(t *testing.T, file *os.File, mode Mode) *Lock {
	t.Helper()
	lock, err := Try(file, mode)
	testkit.Must(t, err)
	t.Cleanup(lock.Release)
	return lock
}

func wantClosed(t *testing.T, file *os.File) {
	t.Helper()
	if err := file.Close(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("the file was left open: closing it gave %v", err)
	}
}

func TestOnlySharedLocksGoTogether(t *testing.T) {
	for _, pair := range [][2]Mode{{Shared, Exclusive}, {Exclusive, Shared}, {Exclusive, Exclusive}} {
		dir := t.TempDir()
		hold(t, open(t, dir), pair[0])
		second := open(t, dir)
		if _, err := Try(second, pair[1]); !errors.Is(err, ErrHeld) {
			t.Errorf("modes %v: got %v, want ErrHeld", pair, err)
		}
		wantClosed(t, second)
	}
	dir := t.TempDir()
	hold(t, open(t, dir), Shared)
	hold(t, open(t, dir), Shared)
}

func TestAwaitEndsWithTheHolderOrTheContext(t *testing.T) {
	dir := t.TempDir()
	first := hold(t, open(t, dir), Exclusive)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	givesUp := open(t, dir)
	if _, err := Await(ctx, givesUp, cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	wantClosed(t, givesUp)

	second, err := Await(t.Context(), open(t, dir), first.Release)
	testkit.Must(t, err)
	defer second.Release()
	if _, err := Try(open(t, dir), Shared); !errors.Is(err, ErrHeld) {
		t.Errorf("beside the awaited lock: got %v, want ErrHeld", err)
	}
}

func TestReleaseWorksWhileAChildSharesTheDescriptor(t *testing.T) {
	dir := t.TempDir()
	file := open(t, dir)
	lock := hold(t, file, Exclusive)
	inherited, err := syscall.Dup(int(file.Fd()))
	testkit.Must(t, err)
	defer func() { _ = syscall.Close(inherited) }()
	lock.Release()
	hold(t, open(t, dir), Exclusive)
}
