package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
)

// machine is the node. Its methods take paths as a Spec names them, unless they say otherwise.
type machine struct {
	// root is "/", except in tests.
	root       string
	executable string
	systemd    systemd
	// run runs a command and returns its standard output.
	run func(ctx context.Context, name string, args ...string) (string, error)
	// syncDir takes a path for the operating system.
	syncDir func(dir string) error
	log     *slog.Logger

	digests      digestCache
	seals        memo[stampedDigest]
	certificates memo[service.CertificateStatus]
	seenRecords  memo[*record]
}

// at turns a path on the node into one for the operating system.
func (m *machine) at(path ...string) string {
	return filepath.Join(m.root, filepath.Join(path...))
}

// read returns a file's content, or nothing if it cannot be read.
func (m *machine) read(path string) string {
	content, _ := os.ReadFile(m.at(path))
	return string(content)
}

func (m *machine) exists(path string) bool {
	_, err := os.Lstat(m.at(path))
	return err == nil
}

// list returns the sorted names in a folder. A missing folder is empty.
func (m *machine) list(dir string) ([]string, error) {
	entries, err := os.ReadDir(m.at(dir))
	if isAbsent(err) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func runCommand(ctx context.Context, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		err = fmt.Errorf("%s: %w: %s", name, err, shorten(strings.TrimSpace(string(exit.Stderr))))
	}
	return string(output), err
}

// poll calls done until it says so, fails, or ctx ends.
func poll(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
	}
}
