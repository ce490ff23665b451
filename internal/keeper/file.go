package keeper

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"time"
)

const maxConfigSize = 16 << 20

// watchedFile notices new content, usually at the cost of one stat.
type watchedFile struct {
	path string
	data []byte // nil until read, and after a failure
	info os.FileInfo
	// Timestamps are coarse and inodes are reused, so a file that was fresh
	// when read can be replaced without a trace in its metadata.
	settled bool
}

// read returns the content if it differs from what the last call found.
func (w *watchedFile) read() (data []byte, changed bool, err error) {
	if w.path == "" {
		changed, w.data = w.data == nil, []byte("{}")
		return w.data, changed, nil
	}
	info, err := os.Stat(w.path)
	if err != nil {
		w.data = nil
		return nil, false, err
	}
	if w.data != nil && w.settled && os.SameFile(info, w.info) && info.Size() == w.info.Size() && info.ModTime().Equal(w.info.ModTime()) {
		return nil, false, nil
	}
	w.info, w.settled = info, time.Since(info.ModTime()).Abs() > 2*time.Second
	data, err = readLimited(w.path)
	changed = w.data == nil || !bytes.Equal(data, w.data)
	w.data = data
	return data, changed, err
}

func readLimited(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxConfigSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxConfigSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxConfigSize>>20)
	}
	return data, nil
}
