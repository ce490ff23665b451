package agent

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

const recordDir = service.StateRoot + "/services"

func recordPath(name service.Name) string { return recordDir + "/" + string(name) + ".json" }

// record is what a node remembers of a service. Of files, arguments and environment it holds only digests.
type record struct {
	Name         service.Name       `json:"name"`
	Generation   service.Generation `json:"generation"`
	Hashes       service.Hashes     `json:"hashes"`
	Programs     []service.Program  `json:"programs"`
	Files        []recordedFile     `json:"files"`
	Dirs         []string           `json:"dirs,omitempty"`
	BindSources  []string           `json:"bind_sources,omitempty"`
	Certificates []string           `json:"certificates,omitempty"`
	Owner        owner              `json:"owner,omitzero"`
	RunsPods     bool               `json:"runs_pods,omitempty"`
	Readiness    service.Probe      `json:"readiness,omitzero"`
	Liveness     service.Probe      `json:"liveness,omitzero"`
	CleanupArgs  []string           `json:"cleanup_args,omitempty"`

	// Proven, ProvenHash and ProvenPrograms are those of the Spec that was last confirmed.
	Proven           service.Generation `json:"proven,omitzero"`
	ProvenHash       string             `json:"proven_hash,omitempty"`
	ProvenPrograms   []service.Program  `json:"proven_programs,omitempty"`
	PreviousPrograms []service.Program  `json:"previous_programs,omitempty"`

	// Copies holds, for each CopyTo that Slipway wrote, the digests that mark the file as its own.
	Copies map[string][]string `json:"copies,omitempty"`
	// Inodes, by program path, reveal a program that was damaged and then pushed again.
	Inodes map[string]uint64 `json:"inodes,omitempty"`
	// StaleInvocation is systemd's ID of the last process that a change left behind.
	StaleInvocation string `json:"stale_invocation,omitempty"`

	// Unfinished is set from before a change begins until it is complete. The fields after it hold only that long.
	Unfinished bool `json:"unfinished,omitempty"`
	// Outdates means that the change needs a restart.
	Outdates bool `json:"outdates,omitempty"`
	// Leftovers are files of earlier Specs that are yet to be deleted.
	Leftovers []string `json:"leftovers,omitempty"`
}

type recordedFile struct {
	Path   string      `json:"path"`
	Mode   fs.FileMode `json:"mode"`
	Digest string      `json:"digest"`
	Owner  owner       `json:"owner,omitzero"`
	// Template is the digest of the template that the file was made from, if any.
	Template string `json:"template,omitempty"`
}

// record returns nil for a service that is not installed. A damaged record reads as a change that
// was cut off, so that the next Ensure replaces it.
func (m *machine) record(name service.Name) (*record, error) {
	content, err := os.ReadFile(m.at(recordPath(name)))
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var r record
	if json.Unmarshal(content, &r) != nil || r.Name != name {
		r = record{Name: name, Unfinished: true, Outdates: true}
	}
	return &r, nil
}

func (m *machine) records() ([]*record, error) { return m.readRecords(m.record) }

// sharedRecords is a cheaper records, whose results must not be changed.
func (m *machine) sharedRecords() ([]*record, error) {
	return m.readRecords(func(name service.Name) (*record, error) {
		return m.seenRecords.of(func() (*record, error) { return m.record(name) }, m.at(recordPath(name)))
	})
}

func (m *machine) readRecords(read func(service.Name) (*record, error)) ([]*record, error) {
	files, err := m.list(recordDir)
	if err != nil {
		return nil, err
	}
	var records []*record
	for _, file := range files {
		name, ok := strings.CutSuffix(file, ".json")
		if !ok || unitfile.CheckName("service", name) != nil {
			continue
		}
		r, err := read(service.Name(name))
		if err != nil {
			return nil, err
		}
		if r != nil {
			records = append(records, r)
		}
	}
	return records, nil
}

func (m *machine) save(r *record) error { return m.writeJSON(recordPath(r.Name), r) }

func (r *record) confirmed() bool { return r.ProvenHash != "" && r.ProvenHash == r.Hashes.Restart }

// links maps each symbolic link of the service to its target.
func (r *record) links() map[string]string {
	links := map[string]string{unitfile.WantsPath(r.Name): unitfile.UnitPath(r.Name)}
	for _, p := range r.Programs {
		if p.Link {
			links[path.Join(service.LinkDir, p.Name)] = p.Path()
		}
	}
	return links
}

// paths lists the service's files and links, but not its copies.
func (r *record) paths() []string {
	paths := append(slices.Sorted(maps.Keys(r.links())), unitfile.UnitPath(r.Name))
	for _, f := range r.Files {
		paths = append(paths, f.Path)
	}
	for _, c := range r.Certificates {
		paths = append(paths, c+".crt", c+".key")
	}
	return paths
}

// sweep deletes what r once had and neither it, unless it is leaving, nor another service lists.
// It then saves r, or deletes it. The caller holds sharedLock.
func (m *machine) sweep(r *record, leaving bool) error {
	records, err := m.sharedRecords()
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, other := range records {
		if leaving && other.Name == r.Name {
			continue
		}
		for _, p := range other.paths() {
			listed[p] = true
		}
		for _, p := range other.Programs {
			listed[p.CopyTo] = true
		}
	}
	candidates := slices.Concat(r.Leftovers, r.paths())
	for copied, digests := range r.Copies {
		if listed[copied] {
			continue
		}
		if digest, _, err := m.digests.digest(m.at(copied)); err == nil && slices.Contains(digests, digest) {
			candidates = append(candidates, copied)
		}
		delete(r.Copies, copied)
	}
	candidates = slices.DeleteFunc(candidates, func(p string) bool { return listed[p] })
	for _, p := range candidates {
		if err := m.giveBack(p); err != nil {
			return err
		}
	}
	r.Leftovers = nil
	if leaving {
		if err = m.dropSpecs(r.Name); err == nil {
			err = m.delete(recordPath(r.Name))
		}
	} else if err = m.save(r); err == nil {
		err = m.dropSpecs(r.Name, r.Hashes.Restart, r.ProvenHash)
	}
	if err != nil {
		return err
	}
	return m.forgetOriginals(candidates)
}
