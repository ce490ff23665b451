package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"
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

// digestCache spares a look the reading of files that have not changed.
type digestCache struct {
	mu    sync.Mutex
	known map[string]stampedDigest
}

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
	before := stampOf(info)
	c.mu.Lock()
	known := c.known[path]
	c.mu.Unlock()
	if known.Stamp == before {
		return known.Digest, info, nil
	}

	// File times are coarse, so a file that was just written can change again under the same stamp.
	settled := time.Since(time.Unix(0, before.Changed)).Abs() > time.Second
	file, err := os.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", nil, err
	}
	digest := hex.EncodeToString(hash.Sum(nil))
	if settled {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.known == nil {
			c.known = map[string]stampedDigest{}
		}
		c.known[path] = stampedDigest{digest, before}
	}
	return digest, info, nil
}
