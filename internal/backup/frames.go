package backup

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"io"

	"github.com/slipway-k8s/slipway/internal/storefile"
)

// After the head come frames, and then the SHA-256 of all before it. A frame is four bytes with its length and
// the flag lastFrame, and that many bytes of AES-256-GCM. Its nonce is its number and those four bytes, so that
// no frame can be dropped, moved or made the last.
const (
	frameSize = 256 << 10
	tagSize   = 16
	lastFrame = 1 << 31
)

// cipherFor has a key for just this head, whose salt is random. That also vouches for the manifest.
func cipherFor(key storefile.Key, head []byte) (cipher.AEAD, error) {
	derived, err := hkdf.Key(sha256.New, key.Secret, head, "slipway-backup", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

type frames struct {
	aead   cipher.AEAD
	sum    hash.Hash
	number uint64
	buffer []byte
}

func newFrames(head []byte, aead cipher.AEAD) frames {
	f := frames{aead: aead, sum: sha256.New(), buffer: make([]byte, 0, frameSize+tagSize)}
	_, _ = f.sum.Write(head) // A hash takes all.
	return f
}

func (f *frames) nextNonce(header []byte) []byte {
	f.number++
	return append(binary.BigEndian.AppendUint64(nil, f.number), header...)
}

type sealer struct {
	frames
	out io.Writer
}

func newSealer(out io.Writer, head []byte, aead cipher.AEAD) (*sealer, error) {
	_, err := out.Write(head)
	return &sealer{newFrames(head, aead), out}, err
}

func (s *sealer) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n := min(len(p)-written, frameSize-len(s.buffer))
		s.buffer, written = append(s.buffer, p[written:written+n]...), written+n
		if len(s.buffer) == frameSize {
			err = s.flush(0)
		}
	}
	return written, err
}

func (s *sealer) flush(flag uint32) error {
	header := binary.BigEndian.AppendUint32(nil, uint32(len(s.buffer)+tagSize)|flag)
	sealed := s.aead.Seal(s.buffer[:0], s.nextNonce(header), s.buffer, nil)
	s.buffer = s.buffer[:0]
	_, err := io.Copy(io.MultiWriter(s.out, s.sum), io.MultiReader(bytes.NewReader(header), bytes.NewReader(sealed)))
	return err
}

func (s *sealer) Close() error {
	if err := s.flush(lastFrame); err != nil {
		return err
	}
	_, err := s.out.Write(s.sum.Sum(nil))
	return err
}

// opener gives io.EOF only at the end of a whole file. Without a cipher, it passes the frames on as they are.
type opener struct {
	frames
	in     io.Reader
	unread []byte
	err    error
}

func newOpener(in io.Reader, head []byte, aead cipher.AEAD) *opener {
	return &opener{frames: newFrames(head, aead), in: in}
}

func (o *opener) Read(p []byte) (int, error) {
	for len(o.unread) == 0 {
		if o.err != nil {
			return 0, o.err
		}
		o.unread, o.err = o.next()
	}
	n := copy(p, o.unread)
	o.unread = o.unread[n:]
	return n, nil
}

func (o *opener) next() (content []byte, err error) {
	summed, header := io.TeeReader(o.in, o.sum), make([]byte, 4)
	if _, err := io.ReadFull(summed, header); err != nil {
		return nil, cutShort(err)
	}
	word := binary.BigEndian.Uint32(header)
	if word&^lastFrame > frameSize+tagSize {
		return nil, fmt.Errorf("%w: part %d has an impossible length", ErrDamaged, o.number+1)
	}
	content = o.buffer[:word&^lastFrame]
	if _, err := io.ReadFull(summed, content); err != nil {
		return nil, cutShort(err)
	}
	if nonce := o.nextNonce(header); o.aead != nil {
		if content, err = o.aead.Open(content[:0], nonce, content, nil); err != nil {
			return nil, fmt.Errorf("%w: part %d is not as it was sealed", ErrDamaged, o.number)
		}
	}
	if word&lastFrame == 0 {
		return content, nil
	}
	if err := o.checkEnd(); err != nil {
		return nil, err
	}
	return content, io.EOF
}

func (o *opener) checkEnd() error {
	rest, err := io.ReadAll(io.LimitReader(o.in, sha256.Size+1))
	switch {
	case err != nil:
		return cutShort(err)
	case len(rest) < sha256.Size:
		return ErrTruncated
	case !bytes.Equal(rest[:sha256.Size], o.sum.Sum(nil)):
		return fmt.Errorf("%w: it does not match its checksum", ErrDamaged)
	case len(rest) > sha256.Size:
		return fmt.Errorf("%w: it goes on after its checksum", ErrDamaged)
	}
	return nil
}
