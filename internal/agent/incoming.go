package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

const (
	// incomingDir holds the beginnings of programs, as DIGEST.NAME.RANDOM. Each attempt has a file of its own and
	// copies from the last, so it need not wait for an agent that has yet to notice its lost connection.
	incomingDir = service.ProgramRoot + "/incoming"
	// maxPartials is how many of them outlive the start of a transfer.
	maxPartials          = 4
	writeSize, flushSize = 1 << 20, 8 << 20
)

// partial is what has arrived of a program.
type partial struct {
	fs.FileInfo
	// program is the Path that it is meant for.
	program string
}

// partials lists them from the newest to the oldest.
func (m *machine) partials() []partial {
	names, _ := m.list(incomingDir)
	var found []partial
	for _, name := range names {
		if info, err := os.Lstat(m.at(incomingDir, name)); err == nil {
			digest, rest, _ := strings.Cut(name, ".")
			found = append(found, partial{info, service.Program{Name: strings.TrimSuffix(rest, path.Ext(rest)), Digest: digest}.Path()})
		}
	}
	slices.SortFunc(found, func(a, b partial) int { return b.ModTime().Compare(a.ModTime()) })
	return found
}

// arrived says how many bytes a transfer can leave out, by the program's Path.
func (m *machine) arrived() map[string]int64 {
	sizes := map[string]int64{}
	for _, p := range m.partials() {
		sizes[p.program] = max(sizes[p.program], p.Size())
	}
	return sizes
}

// dropPartials deletes those of the program at that Path, but for the file named keep.
func (m *machine) dropPartials(program, keep string) {
	for _, p := range m.partials() {
		if p.program == program && p.Name() != keep {
			_ = os.RemoveAll(m.at(incomingDir, p.Name()))
		}
	}
}

// collectPartials deletes the old and the surplus ones, but none of the program at that Path. The caller holds sharedLock.
func (m *machine) collectPartials(spare string) {
	for i, p := range m.partials() {
		surplus := i >= maxPartials && !m.arriving(path.Join(incomingDir, p.Name()))
		if p.program != spare && (surplus || time.Since(p.ModTime()) > spareAge) {
			_ = os.RemoveAll(m.at(incomingDir, p.Name()))
		}
	}
}

// arriving reports whether an agent still works on the file.
func (m *machine) arriving(path string) bool {
	file, err := os.OpenFile(m.at(path), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return errors.Is(syscall.Flock(int(file.Fd()), shared|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// pull gets programs from a mirror.
func (a *agent) pull(ctx context.Context, pull agentapi.Pull) error {
	if err := a.fence.change(ctx, func() error { return nil }); err != nil || len(pull.Programs) == 0 {
		return err
	}
	first := service.Program{Name: pull.Programs[0].Name, Digest: pull.Programs[0].Digest}
	return artifact.Pull(ctx, pull, a.arrived()[first.Path()], func(p agentapi.Program, offset int64, content io.Reader) error {
		return a.receiveProgram(ctx, p, offset, content)
	})
}

// receiveProgram takes the first offset bytes from an earlier attempt, and the others from rest.
// It holds none of the node's locks while it waits for the network.
func (a *agent) receiveProgram(ctx context.Context, wanted agentapi.Program, offset int64, rest io.Reader) error {
	p := service.Program{Name: wanted.Name, Digest: wanted.Digest}
	if err := unitfile.CheckProgram(p); err != nil {
		return err
	}
	var in *incoming
	err := a.changeShared(ctx, func() (err error) {
		if a.intact(p) {
			a.dropPartials(p.Path(), "")
			return os.Chtimes(a.at(path.Dir(p.Path())), time.Time{}, time.Now())
		}
		a.collectPartials(p.Path())
		in, err = a.beginIncoming(p)
		return err
	})
	if in != nil {
		defer in.end()
		if err = in.fill(ctx, wanted.Size, offset, rest); err == nil {
			err = in.install(ctx)
		}
		if err != nil {
			err = fmt.Errorf("store %s: %w", p.Name, err)
		}
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w; it takes %d MiB: free some space for %s", err, wanted.Size>>20+1, service.ProgramRoot)
	}
	return err
}

// incoming is one attempt to receive a program.
type incoming struct {
	*agent
	program service.Program
	file    *os.File
	// lock shows that the file is arriving. It is open only for reading, since a file that is open for writing cannot be run.
	lock             *os.File
	written, flushed int64
	// spoilt means that no later attempt should build on the file.
	spoilt bool
}

func (a *agent) beginIncoming(p service.Program) (*incoming, error) {
	if err := a.makePath(incomingDir); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(a.at(incomingDir), p.Digest+"."+p.Name+".*")
	if err != nil {
		return nil, err
	}
	in := &incoming{agent: a, program: p, file: file}
	if in.lock, err = os.Open(file.Name()); err == nil {
		err = syscall.Flock(int(in.lock.Fd()), exclusive)
	}
	if err != nil {
		in.end()
		return nil, err
	}
	return in, nil
}

func (in *incoming) end() {
	_ = in.file.Close()
	if in.spoilt || in.written == 0 {
		_ = os.Remove(in.file.Name())
	}
	_ = in.lock.Close()
}

// Write stops a superseded leader's transfer.
func (in *incoming) Write(p []byte) (int, error) {
	if _, err := in.fence.check(); err != nil {
		return 0, err
	}
	n, err := in.file.Write(p)
	in.written += int64(n)
	in.spoilt = err != nil
	if in.written-in.flushed >= flushSize {
		// The disk works while the network does, which leaves the final sync little to do.
		_ = unix.SyncFileRange(int(in.file.Fd()), in.flushed, in.written-in.flushed, unix.SYNC_FILE_RANGE_WRITE)
		in.flushed = in.written
	}
	return n, err
}

// fill makes the file whole, verified and durable.
func (in *incoming) fill(ctx context.Context, size, offset int64, rest io.Reader) error {
	hash := sha256.New()
	sink := io.MultiWriter(in, hash)
	copyErr := in.copyEarlier(sink, offset)
	err := in.fence.change(ctx, func() error {
		in.dropPartials(in.program.Path(), path.Base(in.file.Name()))
		return nil
	})
	if copyErr != nil {
		return fmt.Errorf("go on from byte %d: %w", offset, copyErr)
	}
	if err == nil {
		_, err = io.CopyBuffer(sink, fullReader{io.LimitReader(rest, size-offset)}, make([]byte, writeSize))
	}
	switch digest := hex.EncodeToString(hash.Sum(nil)); {
	case err != nil:
		return err
	case in.written != size:
		return fmt.Errorf("only %d of %d bytes arrived", in.written, size)
	case digest != in.program.Digest:
		in.spoilt = true
		return fmt.Errorf("what arrived has the digest %s, not %s", digest, in.program.Digest)
	}
	err = errors.Join(in.file.Chmod(0o755), in.file.Sync(), in.file.Close())
	in.spoilt = err != nil
	return err
}

// copyEarlier copies so many bytes from an earlier attempt.
func (in *incoming) copyEarlier(sink io.Writer, length int64) error {
	if length == 0 {
		return nil
	}
	for _, p := range in.partials() {
		if p.program != in.program.Path() || !p.Mode().IsRegular() || p.Size() < length {
			continue
		}
		earlier, err := os.Open(in.at(incomingDir, p.Name()))
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(sink, io.LimitReader(earlier, length), make([]byte, writeSize))
		return errors.Join(err, earlier.Close())
	}
	return errors.New("what had arrived is gone")
}

// install puts the file in place. It counts only once it is sealed, so the folders are synced outside the node's locks.
func (in *incoming) install(ctx context.Context) error {
	p, moved := in.program, false
	dir := path.Dir(p.Path())
	err := in.changeShared(ctx, func() error {
		if in.intact(p) {
			in.spoilt = true
			return nil
		}
		if err := errors.Join(in.makePath(pushedDir), os.MkdirAll(in.at(dir), 0o755)); err != nil {
			return err
		}
		moved = true
		return os.Rename(in.file.Name(), in.at(p.Path()))
	})
	if err != nil || !moved {
		return err
	}
	info, err := in.lock.Stat()
	if err := in.syncFolders(p); err != nil {
		// A second sync may succeed without having written anything.
		if there, _ := os.Stat(in.at(p.Path())); os.SameFile(there, info) {
			_ = os.Remove(in.at(p.Path()))
		}
		return err
	}
	if err == nil {
		// A seal that is lost or torn only costs the next agent time.
		seal, _ := json.Marshal(stampedDigest{p.Digest, stampOf(info)})
		_ = os.WriteFile(in.at(sealPath(p)), seal, 0o600)
	}
	return err
}

// fullReader fills each buffer, so that the network's small reads make few writes.
type fullReader struct{ r io.Reader }

func (f fullReader) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = f.r.Read(p[n:])
		n += more
	}
	return n, err
}
