package storefile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

const (
	sealedSignature = "slipway-store-sealed "
	sealedVersion   = 1

	// MaxSealed is the size limit of a sealed copy, in bytes.
	MaxSealed = 256 << 20
)

// ErrWrongKey means that a copy is intact, but was sealed by another key.
var ErrWrongKey = errors.New("it was sealed by another key file")

var errSealedTooLarge = fmt.Errorf("a sealed copy of the store holds at most %d MiB", MaxSealed>>20)

// Key is the content of a key file.
type Key struct {
	Secret      []byte
	Fingerprint string
}

// cipher has a key of its own, so that a sealed copy and a sealed value of the store can never stand in for each other.
func (k Key) cipher() (cipher.AEAD, error) {
	derived, err := hkdf.Key(sha256.New, k.Secret, nil, "slipway-store-sealed", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Mark stands for the content of a store, leaving aside its records. Within an epoch, equal marks mean equal content:
// a write raises Written, and a deletion without a write lowers Keys.
type Mark struct {
	// Written is the revision of the last write to a key that is still there.
	Written int64 `json:"written"`
	Keys    int   `json:"keys"`
	// Vital is Written for the cluster file, private keys and logins alone.
	Vital int64 `json:"vital"`
}

// Label is what a sealed copy tells without the key. Unseal proves it.
type Label struct {
	ClusterID string    `json:"cluster_id"`
	Epoch     int64     `json:"epoch"`
	Revision  int64     `json:"revision"`
	Time      time.Time `json:"time"`
	Mark      Mark      `json:"mark,omitzero"`
	// KeyFingerprint is set by Seal.
	KeyFingerprint string `json:"key_fingerprint"`
}

// Before reports whether l is of an earlier store than other, or was read earlier from the same.
func (l Label) Before(other Label) bool {
	return l.Epoch < other.Epoch || l.Epoch == other.Epoch && l.Revision < other.Revision
}

// Seal returns a whole copy, compressed and encrypted: lines with a signature, the Label and a checksum, then AES-256-GCM.
func Seal(c *Copy, label Label, key Key) ([]byte, error) {
	aead, err := key.cipher()
	if err != nil {
		return nil, err
	}
	label.KeyFingerprint = key.Fingerprint
	encoded, err := json.Marshal(label)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid.
	if err := errors.Join(Write(packer, c), packer.Close()); err != nil {
		return nil, err
	}
	head := fmt.Appendf(nil, "%s%d\n%s\n", sealedSignature, sealedVersion, encoded)
	body := aead.Seal(nil, nil, packed.Bytes(), head)
	sum := sha256.New()
	_, _ = sum.Write(head) // A hash takes all.
	_, _ = sum.Write(body)
	sealed := append(fmt.Appendf(head, "%s%x\n", sumMark, sum.Sum(nil)), body...)
	if len(sealed) > MaxSealed {
		return nil, errSealedTooLarge
	}
	return sealed, nil
}

// CheckSealed reads a sealed copy to its end, and returns its Label if it is whole. It needs no key, and so finds damage but not forgery.
func CheckSealed(r io.Reader) (Label, error) {
	label, _, err := readSealed(r, io.Discard)
	return label, err
}

// Unseal returns all that Seal was given, or an error.
func Unseal(r io.Reader, key Key) (*Copy, Label, error) {
	var body bytes.Buffer
	label, head, err := readSealed(r, &body)
	if err != nil {
		return nil, Label{}, err
	}
	if label.KeyFingerprint != key.Fingerprint {
		return nil, Label{}, ErrWrongKey
	}
	aead, err := key.cipher()
	if err != nil {
		return nil, Label{}, err
	}
	packed, err := aead.Open(nil, nil, body.Bytes(), head)
	if err != nil {
		return nil, Label{}, fmt.Errorf("%w: it was altered after it was sealed", ErrDamaged)
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, Label{}, err
	}
	c, err := Read(text)
	return c, label, err
}

// readSealed passes the encrypted part on to body. head is the lines that the encryption vouches for.
func readSealed(r io.Reader, body io.Writer) (label Label, head []byte, err error) {
	text := bufio.NewReader(r)
	var lines [3][]byte
	for i := range lines {
		line, err := text.ReadSlice('\n')
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			return Label{}, nil, fmt.Errorf("%w: line %d is cut short or garbled", ErrDamaged, i+1)
		} else if err != nil {
			return Label{}, nil, err
		}
		if lines[i] = bytes.Clone(line); i == 0 {
			if err := checkSealedSignature(line); err != nil {
				return Label{}, nil, err
			}
		}
	}
	head = bytes.Join(lines[:2], nil)
	sum := sha256.New()
	_, _ = sum.Write(head) // A hash takes all.
	switch size, err := io.Copy(io.MultiWriter(sum, body), io.LimitReader(text, MaxSealed)); {
	case err != nil:
		return Label{}, nil, err
	case size == MaxSealed:
		return Label{}, nil, errSealedTooLarge
	case string(lines[2]) != fmt.Sprintf("%s%x\n", sumMark, sum.Sum(nil)) || json.Unmarshal(lines[1], &label) != nil:
		return Label{}, nil, fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	}
	return label, head, nil
}

func checkSealedSignature(line []byte) error {
	number, signed := bytes.CutPrefix(bytes.TrimSpace(line), []byte(sealedSignature))
	found, err := strconv.Atoi(string(number))
	if !signed || err != nil {
		return fmt.Errorf("%w: it does not begin as a sealed copy of the store does", ErrDamaged)
	}
	if found > sealedVersion {
		return fmt.Errorf("it has version %d, and this Slipway knows only %d; use a newer Slipway", found, sealedVersion)
	}
	return nil
}
