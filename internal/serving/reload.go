package serving

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/yamlfile"
)

const (
	rereadAfter = time.Second
	maxPEMSize  = 4 << 20
)

// reloaded is a value made from PEM files, and made again when they change. While they are unusable,
// as between the renewal of a certificate and that of its key, the last good value stays.
type reloaded[T any] struct {
	setting string
	paths   []string
	parse   func(files [][]byte) (T, error)
	now     func() time.Time
	log     *slog.Logger

	mu        sync.Mutex
	value     T
	files     [][]byte
	readAt    time.Time
	complaint string
}

func load[T any](o Options, setting string, parse func([][]byte) (T, error), paths ...string) (*reloaded[T], error) {
	r := &reloaded[T]{setting: setting, paths: paths, parse: parse, now: o.now, log: o.Log}
	if _, err := r.read(); err != nil {
		return nil, fmt.Errorf("%s in config.yml: %w", setting, err)
	}
	return r, nil
}

func (r *reloaded[T]) get() T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.now().Sub(r.readAt) < rereadAfter {
		return r.value
	}
	switch changed, err := r.read(); {
	case err == nil:
		if r.complaint = ""; changed {
			r.log.Info("read a renewed file", "setting", r.setting, "path", r.paths[0])
		}
	case err.Error() != r.complaint:
		r.complaint = err.Error()
		r.log.Warn("a changed file is unusable, so its last good content stays in use", "setting", r.setting, "error", err)
	}
	return r.value
}

func (r *reloaded[T]) read() (changed bool, err error) {
	r.readAt = r.now()
	files := make([][]byte, len(r.paths))
	for i, path := range r.paths {
		if files[i], err = readPEM(path); err != nil {
			return false, err
		}
	}
	if slices.EqualFunc(files, r.files, bytes.Equal) {
		return false, nil
	}
	value, err := r.parse(files)
	if err != nil {
		return false, fmt.Errorf("%s: %w", r.paths[0], err)
	}
	r.value, r.files = value, files
	return true, nil
}

func readPEM(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxPEMSize+1))
	if len(content) > maxPEMSize {
		return nil, fmt.Errorf("%s is larger than 4 MiB", path)
	}
	return yamlfile.Normalize(content), err
}
