package packed

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// quickCopies is how many copies of a program go out before the small form is worth making.
	quickCopies = 8
	// keepFor is how long a program's frames outlast its last transfer.
	keepFor = 10 * time.Minute
)

// A Cache compresses each chunk once, for whichever transfer reaches it first. The frames lie in files
// without a name, so a crash leaves nothing. If those cannot be written, each transfer compresses for itself.
// Goroutines may share a Cache.
type Cache struct {
	dir string

	mu       sync.Mutex
	programs map[version]*program
}

// NewCache returns a cache that takes its space in dir.
func NewCache(dir string) *Cache { return &Cache{dir: dir, programs: map[version]*program{}} }

// version tells a file from the one that has replaced it.
type version struct {
	path                    string
	inode                   uint64
	size, modified, changed int64
}

// program is what is kept of one file. The Cache's mutex guards copies, readers and idle.
type program struct {
	copies, readers int
	idle            *time.Timer

	// frames is nil if it could not be made.
	frames *os.File
	end    atomic.Int64
	spans  map[codec][]span
}

// span is where a chunk's frame lies. Its mutex is held while the frame is made.
type span struct {
	mu       sync.Mutex
	offset   int64
	length   int
	checksum uint32
}

// Open returns the frames of a file from an offset, which is a multiple of ChunkSize.
// With scarce set, it spares the link rather than the processors from the first copy on.
func (c *Cache) Open(path string, offset int64, scarce bool) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("stat %s: %w", path, err)
	}
	r := &reader{cache: c, file: file, version: version{path, stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()}, offset: offset, codec: quick}
	r.buffer = make([]byte, frameSpace(int(min(stat.Size, ChunkSize))))

	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.programs[r.version]
	if p == nil {
		chunks := stat.Size/ChunkSize + 1
		p = &program{frames: c.nameless(), spans: map[codec][]span{quick: make([]span, chunks), small: make([]span, chunks)}}
		c.programs[r.version] = p
	}
	p.readers++
	if p.copies++; scarce || p.copies > quickCopies {
		r.codec = small
	}
	r.program = p
	return r, nil
}

func (c *Cache) nameless() *os.File {
	_ = os.MkdirAll(c.dir, 0o755)
	file, err := os.CreateTemp(c.dir, ".packed-*")
	if err != nil {
		return nil
	}
	_ = os.Remove(file.Name())
	return file
}

func (c *Cache) release(v version, p *program) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.readers--
	if p.idle != nil {
		p.idle.Stop()
	}
	p.idle = time.AfterFunc(keepFor, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if p.readers == 0 && c.programs[v] == p {
			delete(c.programs, v)
			_ = p.frames.Close()
		}
	})
}

type reader struct {
	cache   *Cache
	version version
	program *program
	file    *os.File
	codec   codec
	offset  int64

	buffer, plain, unread []byte
}

func (r *reader) Read(p []byte) (n int, err error) {
	if len(r.unread) == 0 {
		if r.offset >= r.version.size {
			return 0, io.EOF
		}
		if r.unread, err = r.frame(); err != nil {
			return 0, err
		}
		r.offset += ChunkSize
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// frame returns that of the chunk at r.offset.
func (r *reader) frame() ([]byte, error) {
	p := r.program
	s := &p.spans[r.codec][r.offset/ChunkSize]
	s.mu.Lock()
	defer s.mu.Unlock()
	if kept := r.buffer[:s.length]; s.length > 0 {
		if _, err := p.frames.ReadAt(kept, s.offset); err == nil && crc32.ChecksumIEEE(kept) == s.checksum {
			return kept, nil
		}
	}

	if r.plain == nil {
		r.plain = make([]byte, min(r.version.size, ChunkSize))
	}
	plain := r.plain[:min(r.version.size-r.offset, ChunkSize)]
	if _, err := r.file.ReadAt(plain, r.offset); err != nil {
		return nil, fmt.Errorf("read %s: %w", r.version.path, err)
	}
	frame := encode(r.buffer, plain, r.codec)
	offset := p.end.Add(int64(len(frame))) - int64(len(frame))
	if _, err := p.frames.WriteAt(frame, offset); err == nil {
		s.offset, s.length, s.checksum = offset, len(frame), crc32.ChecksumIEEE(frame)
	}
	return frame, nil
}

func (r *reader) Close() error {
	r.cache.release(r.version, r.program)
	return r.file.Close()
}
