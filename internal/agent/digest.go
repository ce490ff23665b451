package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// stamp changes whenever a file's content does.
type stamp struct {
	Inode    uint64 `json:"inode"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
	Changed  int64  `json:"changed"`
}

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{Inode: stat.Ino, Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()}
}

// stampedDigest is the digest that a file had when it bore the stamp.
type stampedDigest struct {
	Digest string `json:"digest"`
	Stamp  stamp  `json:"stamp,omitzero"`
}

// digestCache remembers the digests of files.
type digestCache struct{ memo[string] }

var errNotAFile = errors.New("not a regular file")

// digest takes a path for the operating system.
func (c *digestCache) digest(path string) (string, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", nil, err
	}
	if !info.Mode().IsRegular() {
		return "", nil, errNotAFile
	}
	digest, err := c.of(func() (string, error) { return hashFile(path) }, path)
	return digest, info, err
}

func hashFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
