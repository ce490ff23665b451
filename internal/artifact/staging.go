package artifact

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
)

// A staging holds a download and its programs out of sight until they are accepted.
type staging struct {
	dir      string
	download *os.File
	programs map[string]stagedProgram
}

type stagedProgram struct {
	facts
	pending *atomicfile.File
}

func newStaging(dir string) (*staging, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("make the artifact cache: %w", err)
	}
	removeAbandoned(dir)
	download, err := os.CreateTemp(dir, ".download.partial-*")
	if err != nil {
		return nil, fmt.Errorf("write to the artifact cache: %w", err)
	}
	// Without a name, it takes no space after a crash.
	_ = os.Remove(download.Name())
	return &staging{dir: dir, download: download, programs: map[string]stagedProgram{}}, nil
}

// removeAbandoned removes what killed processes left. A younger file may be a live one's.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && strings.Contains(e.Name(), ".partial-") && time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

// unpack stages a's programs from the download.
func (s *staging) unpack(a asset) error {
	content := io.NewSectionReader(s.download, 0, MaxFileSize)
	if a.folder == "" {
		return s.add(a.programs[0], content)
	}
	err := s.unpackArchive(a, content)
	if _, local := errors.AsType[*fs.PathError](err); err != nil && !local && !isPermanent(err) {
		return permanentf("%w: check that it is the official file", err)
	}
	return err
}

func (s *staging) unpackArchive(a asset, content io.Reader) error {
	for member, err := range members(content, a.folder) {
		if err != nil {
			return err
		}
		if !slices.Contains(a.programs, member.name) {
			continue
		}
		if _, seen := s.programs[member.name]; seen {
			return fmt.Errorf("it holds %s twice", member.name)
		}
		if member.size > MaxFileSize {
			return tooLarge(MaxFileSize)
		}
		if err := s.add(member.name, member); err != nil {
			return err
		}
	}
	return nil
}

func (s *staging) add(name string, content io.Reader) error {
	pending, err := atomicfile.Create(filepath.Join(s.dir, name), 0o755)
	if err != nil {
		return err
	}
	found, err := examine(pending, content)
	s.programs[name] = stagedProgram{found, pending}
	return err
}

func (s *staging) digests() map[string]string {
	digests := map[string]string{}
	for name, p := range s.programs {
		digests[name] = p.Digest
	}
	return digests
}

func (s *staging) commit() error {
	for name, p := range s.programs {
		if err := p.pending.Commit(); err != nil {
			return err
		}
		if err := atomicfile.Write(filepath.Join(s.dir, name+checksumSuffix), []byte(p.Digest+"  "+name+"\n"), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (s *staging) discard() {
	_ = s.download.Close()
	for _, p := range s.programs {
		p.pending.Discard()
	}
}
