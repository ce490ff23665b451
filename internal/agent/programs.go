package agent

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"path"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

const (
	pushedDir = service.ProgramRoot + "/programs"
	selfDir   = service.ProgramRoot + "/self"
	agentDir  = service.ProgramRoot + "/agent"
	// spareAge protects a program that was pushed for a change that has yet to be made.
	spareAge = time.Hour
)

// sealPath holds a program's digest, and its stamp when that was last checked, so that a new agent need not read the program.
func sealPath(p service.Program) string { return path.Join(path.Dir(p.Path()), "."+p.Name+".seal") }

func (m *machine) seal(p service.Program) stampedDigest {
	// A bad seal matches no file.
	seal, _ := m.seals.of(func() (seal stampedDigest, err error) {
		err = json.Unmarshal([]byte(m.read(sealPath(p))), &seal)
		return seal, err
	}, m.at(sealPath(p)))
	return seal
}

// reseal may fail, since that only costs the next agent time.
func (m *machine) reseal(p service.Program, seal stampedDigest) {
	content, _ := json.Marshal(seal)
	_ = atomicfile.Write(m.at(sealPath(p)), content, 0o600)
}

// intact reports whether a program is there, can be run, has its digest, and would outlast a power cut.
func (m *machine) intact(p service.Program) bool {
	info, err := os.Stat(m.at(p.Path()))
	if err != nil || info.Mode().Perm()&0o555 != 0o555 {
		return false
	}
	seal, want := m.seal(p), p.Digest
	if p.Self {
		want = seal.Digest
	}
	if seal == (stampedDigest{want, stampOf(info)}) {
		return true
	}
	if m.arriving(p.Path()) {
		return false
	}
	have, info, err := m.digests.digest(m.at(p.Path()))
	// The agent that put it here may have died before it synced the folders.
	if err != nil || have != want || m.syncFolders(p) != nil {
		return false
	}
	m.reseal(p, stampedDigest{want, stampOf(info)})
	return true
}

// syncFolders makes the names of a program and of its folder durable.
func (m *machine) syncFolders(p service.Program) error {
	dir := path.Dir(p.Path())
	return errors.Join(m.syncDir(m.at(dir)), m.syncDir(m.at(path.Dir(dir))))
}

func (m *machine) pushedPrograms() ([]string, error) {
	digests, err := m.list(pushedDir)
	var paths []string
	for _, digest := range digests {
		names, _ := m.list(path.Join(pushedDir, digest))
		for _, name := range names {
			if p := (service.Program{Name: name, Digest: digest}); unitfile.CheckProgram(p) == nil && m.intact(p) {
				paths = append(paths, p.Path())
			}
		}
	}
	return paths, err
}

// impatientReader fails when the sender stalls, well before its partial file counts as stale.
type impatientReader struct{ conn net.Conn }

func (r impatientReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(staleAge / 2)); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}

// installSelf copies the running agent. The caller holds sharedLock.
func (m *machine) installSelf(p service.Program) error {
	if m.intact(p) {
		return nil
	}
	digest, _, err := m.digests.digest(m.executable)
	if err != nil {
		return err
	}
	if err := m.writeJSON(sealPath(p), stampedDigest{Digest: digest}); err != nil {
		return err
	}
	// The seal bears no stamp yet, so the next look hashes the copy.
	return m.copyProgram(m.executable, p.Path())
}

// collectPrograms deletes old programs that no service has a use for, and old agents. The caller holds sharedLock.
func (m *machine) collectPrograms() error {
	m.collectPartials("")
	records, err := m.records()
	if err != nil {
		return err
	}
	used := map[string]bool{}
	for _, r := range records {
		if r.Unfinished {
			return nil // What it still runs is not known.
		}
		for _, p := range slices.Concat(r.Programs, r.PreviousPrograms, r.ProvenPrograms) {
			used[path.Dir(p.Path())] = true
		}
	}
	inUse := m.runningPrograms()
	var errs []error
	for _, dir := range []string{pushedDir, selfDir, agentDir} {
		names, err := m.list(dir)
		errs = append(errs, err)
		for _, name := range names {
			entry := path.Join(dir, name)
			if !used[entry] && !inUse[m.at(entry)] && m.untouchedFor(entry, spareAge) {
				errs = append(errs, os.RemoveAll(m.at(entry)))
			}
		}
	}
	return errors.Join(errs...)
}

// runningPrograms holds each process's executable and its folder: agents, and shims that outlived an upgrade.
func (m *machine) runningPrograms() map[string]bool {
	running := map[string]bool{}
	for _, executable := range m.executables() {
		running[executable], running[path.Dir(executable)] = true, true
	}
	return running
}
