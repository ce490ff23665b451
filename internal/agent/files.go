package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
)

// owner is an account. The zero owner is root, and files keep the owner that they have.
type owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

func (o owner) owns(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return o == owner{} || ok && int(stat.Uid) == o.UID
}

// missingDirs lists the folders that are missing on the way to dir, outermost first.
func (m *machine) missingDirs(dir string) []string {
	var missing []string
	for dir = filepath.Clean(dir); dir != "/" && !m.exists(dir); dir = filepath.Dir(dir) {
		missing = append(missing, dir)
	}
	slices.Reverse(missing)
	return missing
}

// makePath makes the missing folders up to and including dir, with mode 0755.
func (m *machine) makePath(dir string) error {
	for _, missing := range m.missingDirs(dir) {
		err := os.Mkdir(m.at(missing), 0o755)
		if err == nil {
			err = errors.Join(os.Chmod(m.at(missing), 0o755), atomicfile.SyncDir(m.at(filepath.Dir(missing))))
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (m *machine) makeDir(dir string, mode fs.FileMode, o owner) error {
	if err := m.makePath(dir); err != nil {
		return err
	}
	if info, err := os.Stat(m.at(dir)); err != nil || !info.IsDir() {
		return fmt.Errorf("%s is in the way of a folder: move it", dir)
	}
	return m.setAccess(dir, mode, o)
}

func (m *machine) setAccess(path string, mode fs.FileMode, o owner) error {
	info, err := os.Stat(m.at(path))
	if err == nil && !o.owns(info) {
		err = os.Chown(m.at(path), o.UID, o.GID)
	}
	if err == nil && info.Mode().Perm() != mode.Perm() {
		err = os.Chmod(m.at(path), mode)
	}
	return err
}

func (m *machine) write(path string, content []byte, mode fs.FileMode, o owner) error {
	return m.writeFrom(path, bytes.NewReader(content), mode, o)
}

func (m *machine) writeFrom(path string, content io.Reader, mode fs.FileMode, o owner) error {
	if err := m.makePath(filepath.Dir(path)); err != nil {
		return err
	}
	m.discardPartials(path, staleAge)
	file, err := atomicfile.Create(m.at(path), mode)
	if err != nil {
		return err
	}
	defer file.Discard()
	if o != (owner{}) {
		if err := file.Chown(o.UID, o.GID); err != nil {
			return err
		}
	}
	if _, err := io.Copy(file.File, content); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return file.Commit()
}

// copyProgram takes its source as a path for the operating system.
func (m *machine) copyProgram(source, path string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return m.writeFrom(path, file, 0o755, owner{})
}

// writeJSON stores value for root alone, unless the file holds it already.
func (m *machine) writeJSON(path string, value any) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil || m.read(path) == string(content)+"\n" {
		return err
	}
	return m.write(path, append(content, '\n'), 0o600, owner{})
}

// staleAge is how long a partial file must lie untouched before its writer counts as dead.
const staleAge = 2 * time.Minute

// discardPartials deletes what killed agents left of their writes to path.
func (m *machine) discardPartials(path string, age time.Duration) {
	dir := filepath.Dir(path)
	names, _ := m.list(dir)
	for _, name := range names {
		if strings.HasPrefix(name, "."+filepath.Base(path)+".partial-") && m.untouchedFor(filepath.Join(dir, name), age) {
			_ = os.Remove(m.at(dir, name))
		}
	}
}

func (m *machine) untouchedFor(path string, age time.Duration) bool {
	info, err := os.Lstat(m.at(path))
	return err == nil && time.Since(info.ModTime()) >= age
}

func (m *machine) linksTo(path, target string) bool {
	have, err := os.Readlink(m.at(path))
	return err == nil && have == m.at(target)
}

func (m *machine) link(path, target string) error {
	dir := filepath.Dir(path)
	if err := m.makePath(dir); err != nil {
		return err
	}
	aside := m.at(dir, fmt.Sprintf(".%s.partial-%d", filepath.Base(path), time.Now().UnixNano()))
	if err := os.Symlink(m.at(target), aside); err != nil {
		return err
	}
	if err := os.Rename(aside, m.at(path)); err != nil {
		return errors.Join(err, os.Remove(aside))
	}
	return atomicfile.SyncDir(m.at(dir))
}

// delete durably removes a file, if it is there.
func (m *machine) delete(path string) error {
	m.discardPartials(path, 0)
	if err := os.Remove(m.at(path)); isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	return atomicfile.SyncDir(m.at(filepath.Dir(path)))
}
