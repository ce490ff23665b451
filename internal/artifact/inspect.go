package artifact

import (
	"bufio"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/slipway-k8s/slipway/internal/release"
)

// MaxFileSize bounds a download and each program. The largest official one is about a tenth of it.
const MaxFileSize = 1 << 30

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

func checkArchSupported(arch string) error {
	for _, supported := range architectures {
		if arch == supported {
			return nil
		}
	}
	return permanentf("the architecture %q is not supported: use amd64 or arm64 machines", arch)
}

// facts is what reading a file showed.
type facts struct {
	File
	// arch is empty if the file is not an ELF file.
	arch string
	// dynamic means that it needs a loader, and so libraries, where it runs.
	dynamic bool
}

func (f facts) checkArch(what, arch string) error {
	switch f.arch {
	case arch:
		return nil
	case "":
		return permanentf("%s is not a Linux program: replace it with the unpacked build for linux/%s", what, arch)
	}
	return permanentf("%s is built for %s: replace it with the build for linux/%s", what, f.arch, arch)
}

// examine copies r to w and describes what passed.
func examine(w io.Writer, r io.Reader) (facts, error) {
	buffered := bufio.NewReaderSize(r, 1<<16)
	header, err := buffered.Peek(4096)
	if err != nil && !errors.Is(err, io.EOF) {
		return facts{}, err
	}
	found := facts{arch: elfArch(header), dynamic: namesLoader(header)}
	sum := sha256.New()
	if found.Size, err = io.Copy(io.MultiWriter(w, sum), buffered); err != nil {
		return facts{}, err
	}
	found.Digest = hex.EncodeToString(sum.Sum(nil))
	return found, nil
}

// Copy copies r to w, and fails unless what passed has the digest and is built for p's architecture.
func Copy(w io.Writer, r io.Reader, p release.Program, digest string) error {
	found, err := examine(w, r)
	if err != nil {
		return err
	}
	if found.Digest != digest {
		return permanentf("%s is corrupt: its SHA-256 is %s, not %s", p.Path(), found.Digest, digest)
	}
	return found.checkArch(p.Path(), p.Arch)
}

// elfArch reads only the header: some packagers leave section tables that
// the kernel ignores but a full parser may refuse.
func elfArch(header []byte) string {
	if len(header) < 20 || string(header[:4]) != elf.ELFMAG {
		return ""
	}
	var order binary.ByteOrder = binary.LittleEndian
	if elf.Data(header[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
	}
	machine := elf.Machine(order.Uint16(header[18:]))
	if arch, ok := architectures[machine]; ok {
		return arch
	}
	return machine.String()
}

// namesLoader looks through the program headers of a build for a supported architecture, which linkers put at the start.
func namesLoader(start []byte) bool {
	var header elf.Header64
	if _, err := binary.Decode(start, binary.LittleEndian, &header); err != nil || header.Phoff > uint64(len(start)) {
		return false
	}
	rest := start[header.Phoff:]
	for range header.Phnum {
		var segment elf.Prog64
		n, err := binary.Decode(rest, binary.LittleEndian, &segment)
		if err != nil {
			break
		}
		if elf.ProgType(segment.Type) == elf.PT_INTERP {
			return true
		}
		rest = rest[n:]
	}
	return false
}

// An inspector reads a file again only when its size, time or inode has changed.
type inspector struct {
	files sync.Map // path to *inspection
}

type inspection struct {
	mu    sync.Mutex
	info  fs.FileInfo
	facts facts
}

func (i *inspector) inspect(path string) (facts, error) {
	entry, _ := i.files.LoadOrStore(path, new(inspection))
	last := entry.(*inspection)
	last.mu.Lock()
	defer last.mu.Unlock()

	f, info, err := openRegular(path)
	if err != nil {
		return facts{}, err
	}
	defer func() { _ = f.Close() }()
	if last.info != nil && os.SameFile(last.info, info) && last.info.Size() == info.Size() && last.info.ModTime().Equal(info.ModTime()) {
		return last.facts, nil
	}
	if info.Size() > MaxFileSize {
		return facts{}, permanentf("%s is larger than %d MiB: check that it is the right file", path, MaxFileSize>>20)
	}
	found, err := examine(io.Discard, f)
	if err != nil {
		return facts{}, err
	}
	found.Path = path
	last.info, last.facts = info, found
	return found, nil
}

// openRegular looks before it opens, since opening a FIFO would block.
func openRegular(path string) (f *os.File, info fs.FileInfo, err error) {
	if info, err = os.Stat(path); err == nil {
		if !info.Mode().IsRegular() {
			return nil, nil, permanentf("%s is not a regular file: replace it with one", path)
		}
		f, err = os.Open(path)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil, permanentf("%w: make it readable by the user that runs Slipway", err)
	}
	return f, info, err
}
