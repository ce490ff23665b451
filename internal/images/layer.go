package images

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// File is one entry of an image, owned by root: a copy of Source, a file of Text,
// a symbolic link to Link, or with none of them a folder. Parent folders are implied.
type File struct {
	// Path is absolute, within the image.
	Path string
	// Source is a file on this machine.
	Source string
	Text   string
	Link   string
	// Mode is as for chmod. Zero means 0755.
	Mode int64
}

func (f File) isDir() bool { return f.Source == "" && f.Text == "" && f.Link == "" }

// layout checks files, adds the implied folders, and sorts parents first.
func layout(files []File) ([]File, error) {
	byPath := map[string]File{}
	for _, f := range files {
		if err := checkPath(f.Path); err != nil {
			return nil, err
		}
		if _, ok := byPath[f.Path]; ok {
			return nil, fmt.Errorf("%s is listed twice", f.Path)
		}
		if f.Source != "" && f.Text != "" {
			return nil, fmt.Errorf("%s cannot have both a source and a text", f.Path)
		}
		if f.Source+f.Text != "" && f.Link != "" {
			return nil, fmt.Errorf("%s cannot be both a file and a link", f.Path)
		}
		byPath[f.Path] = f
	}
	for _, f := range files {
		for dir := path.Dir(f.Path); dir != "/"; dir = path.Dir(dir) {
			if parent, ok := byPath[dir]; !ok {
				byPath[dir] = File{Path: dir}
			} else if !parent.isDir() {
				return nil, fmt.Errorf("%s lies under %s, which is not a folder", f.Path, dir)
			}
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b File) int { return cmp.Compare(a.Path, b.Path) }), nil
}

func writeLayer(w io.Writer, files []File) error {
	layer := tar.NewWriter(w)
	for _, f := range files {
		var err error
		switch name, mode := f.Path[1:], cmp.Or(f.Mode, 0o755); {
		case f.isDir():
			err = layer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode})
		case f.Link != "":
			err = layer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: f.Link, Mode: 0o777})
		case f.Text != "":
			err = writeRegular(layer, name, mode, int64(len(f.Text)), strings.NewReader(f.Text))
		default:
			err = copyFile(layer, name, mode, f.Source)
		}
		if err != nil {
			return fmt.Errorf("add %s: %w", f.Path, err)
		}
	}
	return layer.Close()
}

func copyFile(layer *tar.Writer, name string, mode int64, source string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", source)
	}
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	return writeRegular(layer, name, mode, info.Size(), f)
}

func writeRegular(w *tar.Writer, name string, mode, size int64, content io.Reader) error {
	if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(w, content)
	return err
}
