package etcdseed

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/slipway-k8s/slipway/internal/etcdfolder"
	"github.com/slipway-k8s/slipway/internal/snapshot"
)

// Snapshot turns a copy of a data folder into a verified snapshot at path, with all that the member had logged.
func Snapshot(ctx context.Context, dir, path string) (snapshot.Info, error) {
	database := filepath.Join(dir, etcdfolder.Database)
	info, err := verify(ctx, database)
	if err != nil {
		return info, fmt.Errorf("its database is of no use: %w", err)
	}
	replayed, err := replay(ctx, dir)
	if err == nil && replayed > 0 {
		info, err = verify(ctx, database)
	}
	if err != nil {
		return info, err
	}
	return info, os.Rename(database, path)
}

// verify gives a database the checksum that a snapshot ends in, which etcd ignores, and checks it as one.
func verify(ctx context.Context, database string) (snapshot.Info, error) {
	const sector = 512
	file, err := os.OpenFile(database, os.O_RDWR, 0)
	if err != nil {
		return snapshot.Info{}, err
	}
	sum := sha256.New()
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		size, err = io.Copy(sum, io.NewSectionReader(file, 0, size-size%sector))
	}
	if err == nil {
		_, err = file.WriteAt(sum.Sum(nil), size)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return snapshot.Info{}, err
	}
	return snapshot.Verify(ctx, database)
}
