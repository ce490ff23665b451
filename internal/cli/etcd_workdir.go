package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/config"
)

// workDir holds the cluster's data in clear. It is in the state folder, since the system's temporary one may be memory.
type workDir string

// newWorkDir also removes any that a killed command has left.
func newWorkDir(cfg config.Config) (workDir, error) {
	const prefix, abandonedAfter = "restore-", 24 * time.Hour
	entries, _ := os.ReadDir(cfg.StateDir) // It may be new.
	for _, e := range entries {
		if info, err := e.Info(); err == nil && e.IsDir() && strings.HasPrefix(e.Name(), "."+prefix) && time.Since(info.ModTime()) > abandonedAfter {
			workDir(filepath.Join(cfg.StateDir, e.Name())).remove()
		}
	}
	if err := os.MkdirAll(cfg.StateDir, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(cfg.StateDir, "."+prefix)
	return workDir(dir), err
}

func (w workDir) path(name string) string { return filepath.Join(string(w), name) }

func (w workDir) remove() { _ = os.RemoveAll(string(w)) }

func copyTo(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
