// Package packed is the compressed form in which programs cross the network. A program is cut into
// chunks that are compressed apart, so a transfer can begin before the rest is compressed, and at any
// chunk. Unpacking never yields, or holds in memory, more than the stated size allows.
//
// Both ends are the same build, so this is no stored format. It proves nothing about the content:
// the receiver checks the digest of the plain bytes.
package packed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// ChunkSize is how many plain bytes each chunk but the last holds.
const ChunkSize = 1 << 20

// A frame is one byte for the codec, three for the length of the rest, and a chunk.
const headerSize = 4

type codec byte

const (
	stored codec = iota
	// quick (S2) saves more processor time in SSH than it costs, from the second copy on.
	quick
	// small (zstd) is a third smaller, but takes four times as long to make and twice as long to unpack.
	small
)

// The options are fixed, so neither constructor fails.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithWindowSize(ChunkSize), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(4))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(ChunkSize), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(2))
		return d
	})
)

// frameSpace is enough for any frame made of so many plain bytes.
func frameSpace(plain int) int { return headerSize + s2.MaxEncodedLen(plain) }

// encode makes a frame in buffer, which must have frameSpace.
func encode(buffer, plain []byte, c codec) []byte {
	var frame []byte
	if c == quick {
		frame = buffer[:headerSize+len(s2.Encode(buffer[headerSize:], plain))]
	} else {
		frame = encoder().EncodeAll(plain, buffer[:headerSize])
	}
	if len(frame)-headerSize >= len(plain) {
		frame, c = buffer[:headerSize+copy(buffer[headerSize:], plain)], stored
	}
	binary.BigEndian.PutUint32(frame, uint32(c)<<24|uint32(len(frame)-headerSize))
	return frame
}

// ErrDamaged means that a frame does not hold the chunk that was due.
var ErrDamaged = errors.New("the compressed data is damaged")

// Unpack returns a reader of the size plain bytes that frames holds. It reads nothing beyond them.
func Unpack(frames io.Reader, size int64) io.Reader {
	space := max(0, min(size, ChunkSize))
	return &unpacker{frames: frames, left: size, body: make([]byte, space), plain: make([]byte, space)}
}

type unpacker struct {
	frames      io.Reader
	left        int64
	body, plain []byte
	unread      []byte
}

func (u *unpacker) Read(p []byte) (n int, err error) {
	if len(u.unread) == 0 {
		if u.left <= 0 {
			return 0, io.EOF
		}
		if u.unread, err = u.next(int(min(u.left, ChunkSize))); err != nil {
			return 0, err
		}
		u.left -= int64(len(u.unread))
	}
	n = copy(p, u.unread)
	u.unread = u.unread[n:]
	return n, nil
}

func (u *unpacker) next(due int) ([]byte, error) {
	var header uint32
	if err := binary.Read(u.frames, binary.BigEndian, &header); err != nil {
		return nil, err
	}
	length := int(header & 0xffffff)
	if length > due {
		return nil, ErrDamaged
	}
	body := u.body[:length]
	if _, err := io.ReadFull(u.frames, body); err != nil {
		return nil, err
	}
	var chunk []byte
	var err error
	switch codec(header >> 24) {
	case stored:
		chunk = body
	case quick:
		if stated, _ := s2.DecodedLen(body); stated == due {
			chunk, err = s2.Decode(u.plain, body)
		}
	case small:
		chunk, err = decoder().DecodeAll(body, u.plain[:0:due])
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if len(chunk) != due {
		return nil, ErrDamaged
	}
	return chunk, nil
}
