package agent

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/slipway-k8s/slipway/internal/unitfile"
)

// drift lists how the node differs from a record. Ensure repairs all of it, given the programs.
func (m *machine) drift(r *record) []string {
	var drift []string
	note := func(path, problem string) {
		if problem != "" {
			drift = append(drift, path+" "+problem)
		}
	}
	if r.Unfinished {
		drift = append(drift, "its last change was not finished")
	}
	for _, f := range r.Files {
		if problem := m.contentProblem(f); problem != "" {
			note(f.Path, problem)
		} else {
			note(f.Path, m.accessProblem(f.Path, f.Mode, f.Owner))
		}
	}
	for _, c := range r.Certificates {
		note(c+".key", m.accessProblem(c+".key", keyMode, r.Owner))
		note(c+".crt", m.accessProblem(c+".crt", certificateMode, r.Owner))
	}
	// A folder's mode is not drift, since containerd and others set their own.
	for _, dir := range r.Dirs {
		if info, err := os.Stat(m.at(dir)); err != nil || !info.IsDir() {
			note(dir, "is missing")
		} else if !r.Owner.owns(info) {
			note(dir, "has another owner")
		}
	}
	for _, source := range r.BindSources {
		if !m.exists(source) {
			note(source, "is missing")
		}
	}
	for _, p := range r.Programs {
		if !m.intact(p) {
			note(p.Path(), "is missing or damaged")
		}
		if p.CopyTo != "" && !m.exists(p.CopyTo) {
			note(p.CopyTo, "is missing")
		}
	}
	links := r.links()
	for _, link := range slices.Sorted(maps.Keys(links)) {
		switch {
		case m.linksTo(link, links[link]):
		case link == unitfile.WantsPath(r.Name):
			note(r.Name.Unit(), "is not enabled")
		default:
			note(link, "does not lead to "+links[link])
		}
	}
	return drift
}

func (m *machine) contentProblem(f recordedFile) string {
	switch digest, _, err := m.digests.digest(m.at(f.Path)); {
	case isAbsent(err):
		return "is missing"
	case err != nil:
		return "is not a readable file"
	case digest != f.Digest:
		return "was edited"
	}
	return ""
}

// accessProblem says nothing of a missing file. Who owns a file that all may read does not
// matter, which lets services with different accounts share one.
func (m *machine) accessProblem(path string, mode fs.FileMode, o owner) string {
	switch info, err := os.Stat(m.at(path)); {
	case err != nil:
	case info.Mode().Perm() != mode.Perm():
		return fmt.Sprintf("has mode %04o, not %04o", info.Mode().Perm(), mode.Perm())
	case mode&0o004 == 0 && !o.owns(info):
		return "has another owner"
	}
	return ""
}
