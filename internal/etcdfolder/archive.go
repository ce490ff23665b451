package etcdfolder

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/slipway-k8s/slipway/internal/atomicfile"
)

// failureEntry takes the reason why an archive is not whole to its reader.
const failureEntry = "failure"

// Pack writes a folder's database and log as an archive. If it fails, so does Unpack.
func Pack(dir string, to io.Writer) error {
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // The level exists.
	archive := tar.NewWriter(zipped)
	failure := packFiles(dir, archive)
	if failure != nil {
		if err := archive.WriteHeader(&tar.Header{Name: failureEntry, Size: int64(len(failure.Error()))}); err != nil {
			return failure
		}
		_, _ = io.WriteString(archive, failure.Error()) // Close reports a failure.
	}
	return errors.Join(failure, archive.Close(), zipped.Close())
}

// packFiles takes the database first, so that the log reaches at least as far.
func packFiles(dir string, archive *tar.Writer) error {
	changed, err := packFile(dir, Database, archive)
	if err != nil {
		return err
	}
	if changed {
		return fmt.Errorf("%s changed while it was read: run `ckecli pause`, stop cke-etcd there, and try again", filepath.Join(dir, Database))
	}
	snaps, snapErr := filesIn(dir, SnapDir, ".snap")
	logs, logErr := filesIn(dir, LogDir, ".wal")
	if err := errors.Join(snapErr, logErr); err != nil {
		return err
	}
	for _, name := range append(snaps, logs...) {
		if _, err := packFile(dir, name, archive); err != nil {
			return err
		}
	}
	return nil
}

func packFile(dir, name string, archive *tar.Writer) (changed bool, err error) {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	before, err := file.Stat()
	if err != nil {
		return false, err
	}
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: before.Size(), Mode: 0o600}); err != nil {
		return false, err
	}
	if _, err := io.CopyN(archive, file, before.Size()); err != nil {
		return false, err
	}
	after, err := file.Stat()
	return err == nil && !after.ModTime().Equal(before.ModTime()), err
}

// Unpack fills a folder from an archive. It returns nil only once all has arrived intact, and is durable.
func Unpack(from io.Reader, dir string) error {
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return err
	}
	zipped.Multistream(false)
	for _, part := range []string{SnapDir, LogDir} {
		if err := os.MkdirAll(filepath.Join(dir, part), 0o700); err != nil {
			return err
		}
	}
	for archive := tar.NewReader(zipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := unpackFile(dir, header.Name, archive); err != nil {
			return err
		}
	}
	// The checksum comes last.
	if _, err := io.Copy(io.Discard, zipped); err != nil {
		return err
	}
	return errors.Join(atomicfile.SyncDir(filepath.Join(dir, "member")), atomicfile.SyncDir(dir), atomicfile.SyncDir(filepath.Dir(dir)))
}

func unpackFile(dir, name string, content io.Reader) error {
	if name == failureEntry {
		reason, _ := io.ReadAll(io.LimitReader(content, 4<<10))
		return errors.New(string(reason))
	}
	if part := path.Dir(name); part != SnapDir && part != LogDir || path.Clean(name) != name {
		return fmt.Errorf("%q is no part of a data folder", name)
	}
	file, err := atomicfile.Create(filepath.Join(dir, name), 0o600)
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return file.Commit()
}
