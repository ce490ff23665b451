package agent

import (
	"os"
	"path"
	"slices"

	"github.com/slipway-k8s/slipway/internal/service"
)

// originalPath is hidden and has its own ending, so that no program takes it for a configuration file.
func originalPath(file string) string {
	return path.Join(path.Dir(file), "."+path.Base(file)+".before-slipway")
}

// keepOriginals saves the host's own files where the user's are about to replace them. The caller holds sharedLock.
func (m *machine) keepOriginals(files []service.File) error {
	records, err := m.records()
	if err != nil {
		return err
	}
	for _, f := range files {
		ours := slices.ContainsFunc(records, func(r *record) bool {
			return slices.Contains(r.paths(), f.Path) || slices.Contains(r.Leftovers, f.Path)
		})
		if info, err := os.Lstat(m.at(f.Path)); !f.Private || ours || err != nil || info.IsDir() || m.exists(originalPath(f.Path)) {
			continue
		}
		if err := os.Link(m.at(f.Path), m.at(originalPath(f.Path))); err != nil {
			return err
		}
	}
	return nil
}

// giveBack deletes a file of a service, and restores the one that it replaced.
func (m *machine) giveBack(file string) error {
	if err := m.delete(file); err != nil || !m.exists(originalPath(file)) {
		return err
	}
	// The saved name stays until forgetOriginals, or a repeat after a crash would delete the host's file.
	return os.Link(m.at(originalPath(file)), m.at(file))
}

// forgetOriginals drops the saved names of files that were given back. No record may list them any longer.
func (m *machine) forgetOriginals(files []string) error {
	for _, file := range files {
		if err := m.delete(originalPath(file)); err != nil {
			return err
		}
	}
	return nil
}
