// Package backup makes, keeps and reads backups: one file with a snapshot of etcd and the whole store.
//
// All but the Manifest is encrypted by the key file, so that whoever can only read or write the place where backups
// are kept learns nothing of the cluster and cannot forge one. A reader gets all that was written, or an error.
// No snapshot is ever held in memory, and no backup is deleted before a newer one has been read back and verified.
package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// Signature begins every backup. The version of the format follows it.
const Signature = "slipway-backup "

const (
	formatVersion = 1
	maxManifest   = 1 << 20
)

// The errors that callers tell apart, with errors.Is. None names the file.
var (
	ErrEmpty     = snapshot.ErrEmpty
	ErrNotBackup = errors.New("it is not a backup of Slipway")
	ErrTruncated = snapshot.ErrTruncated
	ErrDamaged   = snapshot.ErrDamaged
	ErrWrongKey  = storefile.ErrWrongKey
)

// Manifest is what a backup tells without the key. Read proves it.
type Manifest struct {
	Time time.Time        `json:"time"`
	Kind state.BackupKind `json:"kind"`
	// Slipway is the version of the program that took it.
	Slipway   string `json:"slipway"`
	Cluster   string `json:"cluster"`
	ClusterID string `json:"cluster_id"`
	// Epoch is that of the store.
	Epoch int64 `json:"epoch,omitempty"`
	// Vault means that the CAs and the keys for Secrets are in Vault, and not in the backup.
	Vault    bool          `json:"vault,omitempty"`
	Snapshot snapshot.Info `json:"snapshot"`
	// KeyFingerprint and Salt are set by Write.
	KeyFingerprint string `json:"key_fingerprint"`
	Salt           string `json:"salt"`
}

// Contents is a backup without its snapshot.
type Contents struct {
	Manifest
	Store *storefile.Copy
}

// Write writes a backup. The manifest must describe the snapshot.
func Write(w io.Writer, c Contents, etcd io.Reader, key storefile.Key) error {
	c.KeyFingerprint, c.Salt = key.Fingerprint, rand.Text()
	manifest, err := json.Marshal(c.Manifest)
	if err != nil {
		return err
	}
	head := fmt.Appendf(nil, "%s%d\n%s\n", Signature, formatVersion, manifest)
	aead, err := cipherFor(key, head)
	if err != nil {
		return err
	}
	sealer, err := newSealer(w, head, aead)
	if err != nil {
		return err
	}
	packer, _ := gzip.NewWriterLevel(sealer, gzip.BestSpeed) // The level is valid.
	if _, err := io.CopyN(packer, etcd, c.Snapshot.Size); err != nil {
		return err
	}
	if err := storefile.Write(packer, c.Store); err != nil {
		return err
	}
	if err := packer.Close(); err != nil {
		return err
	}
	return sealer.Close()
}

// Check reads a backup to its end. It needs no key, and so finds damage but not forgery.
func Check(r io.Reader) (Manifest, error) {
	file := bufio.NewReader(r)
	manifest, head, err := readHead(file)
	if err == nil {
		_, err = io.Copy(io.Discard, newOpener(file, head, nil))
	}
	return manifest, err
}

// Read decrypts a whole backup and passes its snapshot to etcd, which after an error holds nothing of use.
func Read(r io.Reader, key storefile.Key, etcd io.Writer) (*Contents, error) {
	file := bufio.NewReader(r)
	manifest, head, err := readHead(file)
	if err != nil {
		return nil, err
	}
	if manifest.KeyFingerprint != key.Fingerprint {
		return nil, ErrWrongKey
	}
	aead, err := cipherFor(key, head)
	if err != nil {
		return nil, err
	}
	plain, err := gzip.NewReader(newOpener(file, head, aead))
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(etcd, sum), plain, manifest.Snapshot.Size); err != nil {
		return nil, err
	}
	if fmt.Sprintf("%x", sum.Sum(nil)) != manifest.Snapshot.SHA256 {
		return nil, fmt.Errorf("%w: its snapshot is not the one that was verified", ErrDamaged)
	}
	store, err := storefile.Read(plain)
	if err != nil {
		return nil, err
	}
	return &Contents{Manifest: manifest, Store: store}, nil
}

// Unpack is Read to a new file with mode 0600, which it then verifies as a snapshot. After an error there is no such file.
func Unpack(ctx context.Context, r io.Reader, key storefile.Key, snapshotPath string) (*Contents, error) {
	file, err := os.OpenFile(snapshotPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	contents, err := Read(stoppable{ctx, r}, key, file)
	if err = errors.Join(err, file.Close()); err == nil {
		_, err = snapshot.Verify(ctx, snapshotPath)
	}
	if err != nil {
		_ = os.Remove(snapshotPath)
		return nil, err
	}
	return contents, nil
}

// ReadManifest reads only the start of a backup, and proves nothing.
func ReadManifest(r io.Reader) (Manifest, error) {
	manifest, _, err := readHead(bufio.NewReader(r))
	return manifest, err
}

func readHead(file *bufio.Reader) (manifest Manifest, head []byte, err error) {
	switch start, err := file.Peek(len(Signature)); {
	case err != nil && !errors.Is(err, io.EOF):
		return Manifest{}, nil, err
	case len(start) == 0:
		return Manifest{}, nil, ErrEmpty
	case !bytes.HasPrefix([]byte(Signature), start):
		return Manifest{}, nil, ErrNotBackup
	}
	first, err := readLine(file)
	if err != nil {
		return Manifest{}, nil, err
	}
	switch found, _ := strconv.Atoi(string(first[min(len(first)-1, len(Signature)) : len(first)-1])); {
	case bytes.HasSuffix(first, []byte("\r\n")):
		return Manifest{}, nil, fmt.Errorf("%w: it was copied as text, which changed its line ends", ErrDamaged)
	case found > formatVersion:
		return Manifest{}, nil, fmt.Errorf("it has version %d, and this Slipway knows only %d; use a newer Slipway", found, formatVersion)
	}
	second, err := readLine(file)
	if err != nil {
		return Manifest{}, nil, err
	}
	if json.Unmarshal(second, &manifest) != nil {
		return Manifest{}, nil, fmt.Errorf("%w: its manifest is garbled", ErrDamaged)
	}
	return manifest, append(first, second...), nil
}

func readLine(file *bufio.Reader) (line []byte, err error) {
	for len(line) < maxManifest {
		part, err := file.ReadSlice('\n')
		if line = append(line, part...); !errors.Is(err, bufio.ErrBufferFull) {
			return line, cutShort(err)
		}
	}
	return nil, fmt.Errorf("%w: its manifest has no end", ErrDamaged)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrTruncated
	}
	return err
}

// stoppable ends a long copy with its context.
type stoppable struct {
	ctx context.Context
	io.Reader
}

func (s stoppable) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.Reader.Read(p)
}
