package artifact

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"iter"
	"path"
)

const maxUnpackedSize = 2 << 30

// A member is a file in an archive. It can be read until the next one is taken.
type member struct {
	io.Reader
	name string
	size int64
}

// members yields the regular files in one folder of a gzipped tar file. Their names hold no path, so none chooses where it is written.
func members(content io.Reader, folder string) iter.Seq2[member, error] {
	return func(yield func(member, error) bool) {
		unzipped, err := gzip.NewReader(content)
		if err != nil {
			yield(member{}, err)
			return
		}
		archive := tar.NewReader(&boundedReader{r: unzipped, limit: maxUnpackedSize})
		for {
			entry, err := archive.Next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(member{}, err)
				}
				return
			}
			if entry.Typeflag == tar.TypeReg && path.Dir(entry.Name) == folder && !yield(member{archive, path.Base(entry.Name), entry.Size}, nil) {
				return
			}
		}
	}
}
