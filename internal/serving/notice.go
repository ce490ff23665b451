package serving

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/filelock"
)

const (
	noticeVersion = 1
	noticePrefix  = "daemon-"
)

// ErrNoDaemon means that no daemon runs with a state folder.
var ErrNoDaemon = errors.New("no daemon runs")

// Daemon is the notice that a daemon keeps in the state folder. It holds a lock on the file, so that one which
// was killed is not taken for running, and no ticket goes to whoever has its port now.
type Daemon struct {
	Version int `json:"version"`
	// Address is where a program on its machine finds the dashboard.
	Address netip.AddrPort `json:"address"`
	Started time.Time      `json:"started"`
	// Secret signs tickets. Each start makes a new one.
	Secret []byte `json:"secret"`
}

// LoginURL returns a URL that opens the dashboard once, until a time.
func (d Daemon) LoginURL(until time.Time) string {
	u := url.URL{Scheme: "https", Host: d.Address.String(), Path: loginPath, RawQuery: ticketParameter + "=" + issueTicket(d.Secret, until)}
	if d.Address.Addr().IsLoopback() {
		u.Scheme = "http" // Nothing leaves the machine, and the browser has no certificate to doubt.
	}
	return u.String()
}

// Find returns the longest running daemon of a state folder, or ErrNoDaemon.
func Find(stateDir string) (Daemon, error) {
	paths, err := notices(folder(stateDir))
	if err != nil {
		return Daemon{}, err
	}
	var running []Daemon
	for _, path := range paths {
		if !isHeld(path) {
			continue
		}
		d, err := readNotice(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue // It has just stopped.
		} else if err != nil {
			return Daemon{}, err
		}
		running = append(running, d)
	}
	if len(running) == 0 {
		return Daemon{}, ErrNoDaemon
	}
	return slices.MinFunc(running, func(a, b Daemon) int { return a.Started.Compare(b.Started) }), nil
}

func notices(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), noticePrefix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

func readNotice(path string) (d Daemon, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return d, err
	}
	err = json.Unmarshal(text, &d)
	if d.Version > noticeVersion {
		return d, fmt.Errorf("%s has format version %d, and this ckecli knows only %d; use the ckecli that came with the daemon", path, d.Version, noticeVersion)
	}
	if err != nil || !d.Address.IsValid() || len(d.Secret) == 0 {
		return d, fmt.Errorf("%s is damaged; restart the daemon", path)
	}
	return d, nil
}

func isHeld(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	lock, err := filelock.Try(file, filelock.Shared)
	lock.Release()
	return errors.Is(err, filelock.ErrHeld)
}

// announce puts up a notice, and takes down those of daemons that were killed.
func announce(dir string, self Daemon) (withdraw func(), err error) {
	unlockFolder, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	defer unlockFolder()
	others, err := notices(dir)
	if err != nil {
		return nil, err
	}
	for _, path := range slices.DeleteFunc(others, isHeld) {
		_ = os.Remove(path) // One that stays does no harm.
	}
	text, err := json.Marshal(self)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, noticePrefix+rand.Text()+".json")
	if err := atomicfile.Write(path, text, 0o600); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	lock, err := filelock.Await(context.Background(), file, nil) // A reader may be trying it.
	if err != nil {
		return nil, err
	}
	return func() {
		_ = os.Remove(path)
		lock.Release()
	}, nil
}
