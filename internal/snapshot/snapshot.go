// Package snapshot checks a snapshot of etcd, and says what it holds and whose it is.
//
// It takes what etcd's Snapshot call sends, which is also what `etcdctl snapshot save` writes: a database and its SHA-256.
// The file is only read, and is never held in memory as a whole.
package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// The errors that callers tell apart, with errors.Is.
var (
	ErrEmpty       = errors.New("it is empty")
	ErrNotSnapshot = errors.New("it is not a snapshot of etcd")
	ErrTruncated   = errors.New("it is cut short")
	ErrDamaged     = errors.New("it is damaged")
)

const (
	// A database begins with a page header and this number, and its size is a multiple of sector.
	magic, magicOffset = 0xED0CDAED, 16
	sector             = 512
)

// Info describes a sound snapshot.
type Info struct {
	// Size and SHA256 are those of the whole file.
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	// Revision is that of the last write.
	Revision int64 `json:"revision"`
	// EtcdVersion is the minor version, such as 3.6, that the data is laid out for.
	EtcdVersion string `json:"etcd_version"`
	// ClusterID is the value of ClusterIDKey, if there is one.
	ClusterID string `json:"cluster_id,omitempty"`
	// CAKeyIDs are the subject key identifiers, in hex, of the CAs that pods were told to trust.
	CAKeyIDs []string `json:"ca_key_ids,omitempty"`
	// EncryptionKeys names the keys without which some of its objects cannot be read.
	EncryptionKeys []string `json:"encryption_keys,omitempty"`
}

// Verify checks the file's digest and every page of its database. Its errors do not name the file.
func Verify(ctx context.Context, path string) (Info, error) {
	file, err := os.Open(path)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = file.Close() }()
	stat, err := file.Stat()
	if err != nil {
		return Info{}, err
	}
	if !stat.Mode().IsRegular() {
		return Info{}, fmt.Errorf("%w, nor a regular file", ErrNotSnapshot)
	}
	info := Info{Size: stat.Size()}
	if err := checkShape(file, info.Size); err != nil {
		return Info{}, err
	}
	if info.SHA256, err = checkDigest(ctx, file, info.Size); err != nil {
		return Info{}, err
	}
	if err := readDatabase(ctx, path, &info); err != nil {
		return Info{}, err
	}
	return info, nil
}

func checkShape(file io.ReaderAt, size int64) error {
	head := make([]byte, magicOffset+4)
	_, err := file.ReadAt(head, 0)
	switch {
	case size == 0:
		return ErrEmpty
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return fmt.Errorf("%w, but a gzip file; unpack it first", ErrNotSnapshot)
	case binary.LittleEndian.Uint32(head[magicOffset:]) != magic:
		return fmt.Errorf("%w: it is not a database", ErrNotSnapshot)
	case size%sector == 0:
		return fmt.Errorf("%w, or was copied from a member's data folder: it does not end in a checksum", ErrTruncated)
	case size%sector != sha256.Size:
		return fmt.Errorf("%w: it does not end in a checksum", ErrTruncated)
	}
	return nil
}

// checkDigest returns the digest of the whole file.
func checkDigest(ctx context.Context, file io.Reader, size int64) (string, error) {
	hash := sha256.New()
	for left := size - sha256.Size; left > 0; {
		n, err := io.CopyN(hash, file, min(left, 16<<20))
		if err = errors.Join(err, ctx.Err()); err != nil {
			return "", err
		}
		left -= n
	}
	stated := make([]byte, sha256.Size)
	if _, err := io.ReadFull(file, stated); err != nil {
		return "", err
	}
	if !bytes.Equal(hash.Sum(nil), stated) {
		return "", fmt.Errorf("%w: it does not match its checksum", ErrDamaged)
	}
	_, _ = hash.Write(stated) // A hash takes all.
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}
