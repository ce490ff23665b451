package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/slipway-k8s/slipway/internal/filelock"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// The content of the store folder.
const (
	storeDirName = "store"
	dataDirName  = "etcd"
	socketName   = "etcd.sock"
	// serverLockName is held by the program that serves.
	serverLockName = "server.lock"
	// campaignLockName is held by the one controller that leads or is about to.
	campaignLockName = "campaign.lock"
	// leaderLockName is held by that controller once its predecessor's keys are gone. Others probe it,
	// which is why it is not the campaign lock: a probe would pass for a rival.
	leaderLockName = "leader.lock"
)

// maxSocketPath is what fits in sun_path on every Unix.
const maxSocketPath = 103

// host finds the embedded store's server, or becomes it. It is the etcd client's dialer,
// so a client whose server has gone takes over in the course of reconnecting.
type host struct {
	dir    *os.File
	socket string
	// failure is why the last dial failed, if it did.
	failure atomic.Pointer[error]

	mu     sync.Mutex
	server *server
	closed bool
}

func openHost(ctx context.Context, stateDir string) (*host, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("it needs Linux; run this command on the control host with --host ssh://[user@]host")
	}
	if stateDir == "" {
		return nil, errors.New("no state folder is set")
	}
	path, err := filepath.Abs(filepath.Join(stateDir, storeDirName))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("%w; choose a folder that you can write with --state-dir or CKE_STATE_DIR", err)
	}
	// The folder's mode guards the socket between its creation and its chmod.
	if err := os.Chmod(path, 0o700); err != nil {
		return nil, fmt.Errorf("%w; run as the owner of the state folder", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	h := &host{dir: dir, socket: filepath.Join(path, socketName)}
	if len(h.socket) > maxSocketPath {
		h.socket = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName)
	}

	limited, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	conn, err := h.dial(limited, "")
	if err != nil {
		h.close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, err
	}
	_ = conn.Close()
	return h, nil
}

func (h *host) path(name string) string { return filepath.Join(h.dir.Name(), name) }

func (h *host) dial(ctx context.Context, _ string) (net.Conn, error) {
	for {
		conn, err := h.dialOrServe(ctx)
		if err == nil {
			h.failure.Store(nil)
			return conn, nil
		}
		if errors.Is(err, filelock.ErrHeld) {
			if wait.Sleep(ctx, retryPause) == nil {
				continue
			}
			err = h.stuckServer()
		}
		h.failure.Store(&err)
		return nil, err
	}
}

func (h *host) dialOrServe(ctx context.Context) (net.Conn, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, ErrClosed
	}
	var dialer net.Dialer
	if conn, err := dialer.DialContext(ctx, "unix", h.socket); err == nil {
		return conn, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	h.stopServing() // If we do serve, the socket has been removed from under us.
	lock, err := tryLock(h.path(serverLockName), filelock.Exclusive)
	if err != nil {
		return nil, err
	}
	if h.server, err = startServer(ctx, h.path(dataDirName), h.socket, lock); err != nil {
		return nil, err
	}
	return dialer.DialContext(ctx, "unix", h.socket)
}

func (h *host) stuckServer() error {
	return fmt.Errorf("the program that holds %s does not serve; if it is suspended, resume or end it", h.path(serverLockName))
}

func (h *host) silenceCause() error {
	if err := h.failure.Load(); err != nil {
		return *err
	}
	return h.stuckServer()
}

// hasLeader reports whether a living process leads.
func (h *host) hasLeader() (bool, error) {
	lock, err := tryLock(h.path(leaderLockName), filelock.Shared)
	if errors.Is(err, filelock.ErrHeld) {
		return true, nil
	}
	lock.Release()
	return false, err
}

func (h *host) stopServing() {
	if h.server != nil {
		h.server.stop()
		h.server = nil
	}
}

func (h *host) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.stopServing()
	_ = h.dir.Close()
}
