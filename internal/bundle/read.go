package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/slipway-k8s/slipway/internal/artifact"
)

const (
	zstdMagic = "\x28\xb5\x2f\xfd"
	// maxWindow bounds the memory of unpacking. Write uses 8 MiB.
	maxWindow = 128 << 20
	// maxFraming bounds the tar headers and padding that go with one file.
	maxFraming = 16 << 10
)

// ErrEmpty means that a file has no bytes at all.
var ErrEmpty = errors.New("it is empty: copy the bundle again")

var errNotABundle = errors.New("it is not a bundle, as `ckecli bundle create` makes them")

// A Reader goes through a bundle once.
type Reader struct {
	Manifest Manifest

	sum      hash.Hash
	unpacker *zstd.Decoder
	// unpacked allows only as many bytes as the manifest accounts for.
	unpacked *allowance
	archive  *tar.Reader
}

// Open reads as far as the manifest. The caller must Close the Reader, which does not close r.
func Open(ctx context.Context, r io.Reader) (*Reader, error) {
	b := &Reader{sum: sha256.New()}
	packed := bufio.NewReaderSize(io.TeeReader(cancellable{ctx, r}, b.sum), 1<<16)
	magic, err := packed.Peek(len(zstdMagic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(magic) == 0:
		return nil, ErrEmpty
	case string(magic) != zstdMagic:
		return nil, errNotABundle
	}
	if b.unpacker, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err != nil {
		return nil, err
	}
	b.unpacked = &allowance{r: b.unpacker, left: maxManifestSize + maxFraming}
	b.archive = tar.NewReader(b.unpacked)
	if err := b.readManifest(); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close frees the Reader's memory.
func (b *Reader) Close() { b.unpacker.Close() }

func (b *Reader) readManifest() error {
	first, err := b.archive.Next()
	if b.unpacked.failure != nil {
		return b.unpacked.failure
	}
	if err != nil || first.Name != manifestName || first.Typeflag != tar.TypeReg {
		return errNotABundle
	}
	b.Manifest, err = readManifest(b.archive)
	return b.explain(err)
}

// Verify checks the rest of the bundle, and returns the SHA-256 of the whole file.
func (b *Reader) Verify() (digest string, err error) {
	return b.unpack(func(e Entry, content io.Reader) error { return artifact.Copy(io.Discard, content, e.Program, e.SHA256) })
}

// unpack gives take each program, which it must read to the end and check.
func (b *Reader) unpack(take func(Entry, io.Reader) error) (digest string, err error) {
	came := map[string]bool{manifestName: true}
	entries := map[string]Entry{}
	for _, e := range b.Manifest.Programs {
		entries[e.Path()] = e
	}
	for {
		b.unpacked.left = maxFraming
		file, err := b.archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", b.explain(err)
		}
		// A name in the archive only ever picks an entry, and never says where to write.
		e, listed := entries[file.Name]
		switch {
		case came[file.Name]:
			return "", alteredf("it holds %s twice", file.Name)
		case !listed:
			return "", alteredf("it holds %.200q, which its manifest does not list", file.Name)
		case file.Typeflag != tar.TypeReg:
			return "", alteredf("%s in it is not a plain file", file.Name)
		case file.Size != e.Size:
			return "", alteredf("%s in it has %d bytes, where its manifest says %d", file.Name, file.Size, e.Size)
		}
		came[file.Name], b.unpacked.left = true, e.Size+maxFraming
		if err := take(e, b.archive); err != nil {
			return "", b.explain(err)
		}
	}
	// This reaches zstd's own checksum, which also covers the manifest.
	padding, err := io.ReadAll(b.unpacked)
	if err != nil {
		return "", b.explain(err)
	}
	if i := slices.IndexFunc(b.Manifest.Programs, func(e Entry) bool { return !came[e.Path()] }); i >= 0 {
		return "", alteredf("it lacks %s, which its manifest lists", b.Manifest.Programs[i].Path())
	}
	if len(bytes.Trim(padding, "\x00")) > 0 {
		return "", errSurplus
	}
	return hex.EncodeToString(b.sum.Sum(nil)), nil
}

func alteredf(format string, args ...any) error {
	return fmt.Errorf(format+": copy the bundle again, or make a new one", args...)
}

var (
	errSurplus  = alteredf("it holds more data than its manifest accounts for")
	errCutShort = errors.New("it is cut short: copy the bundle again")
)

// explain gives the cause of a failure, whichever layer met it.
func (b *Reader) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case b.unpacked.failure != nil:
		return b.unpacked.failure
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	case errors.Is(err, tar.ErrHeader), errors.As(err, new(interface{ Permanent() bool })):
		return alteredf("%w", err)
	}
	return err
}

// An allowance reads unpacked bytes while some are left, and keeps the reason for its failure.
type allowance struct {
	r       io.Reader
	left    int64
	failure error
}

func (a *allowance) Read(p []byte) (int, error) {
	if a.left <= 0 {
		a.failure = errSurplus
		return 0, a.failure
	}
	n, err := a.r.Read(p[:min(int64(len(p)), a.left)])
	a.left -= int64(n)
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, io.ErrUnexpectedEOF):
		a.failure = errCutShort
	case errors.Is(err, context.Canceled), errors.As(err, new(*fs.PathError)):
		a.failure = err
	default:
		a.failure = alteredf("it is damaged (%w)", err)
	}
	return n, a.failure
}
