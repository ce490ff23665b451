package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/version"
)

// Programs lists all that a cluster runs at those versions, and on its way from any of them up to any other. It leaves out cke-node.
func Programs(versions []release.Versions, architectures []string) ([]release.Program, error) {
	stops := slices.Clone(versions)
	for _, from := range versions {
		for _, to := range versions {
			if !release.Older(from.Kubernetes, to.Kubernetes) {
				continue
			}
			steps, err := release.Walk(from, to)
			if err != nil {
				return nil, err
			}
			stops = append(stops, steps...)
		}
	}
	programs := map[release.Program]bool{}
	for _, stop := range stops {
		for _, arch := range architectures {
			for _, c := range release.Components {
				for _, name := range c.Programs() {
					programs[stop.Program(name, arch)] = true
				}
			}
		}
	}
	return slices.SortedFunc(maps.Keys(programs), byPath), nil
}

func byPath(a, b release.Program) int { return strings.Compare(a.Path(), b.Path()) }

// Write makes a bundle of the files, and returns its manifest and the SHA-256 of what it wrote. It calls progress before each program.
func Write(ctx context.Context, w io.Writer, files map[release.Program]artifact.File, progress func(Entry)) (m Manifest, digest string, err error) {
	m = Manifest{Format: formatVersion, Slipway: version.Version}
	for _, p := range slices.SortedFunc(maps.Keys(files), byPath) {
		m.Programs = append(m.Programs, Entry{p, files[p].Size, files[p].Digest})
	}
	if err := m.validate(); err != nil {
		return m, "", fmt.Errorf("no such bundle can be made: %w", err)
	}
	sum := sha256.New()
	packer, err := zstd.NewWriter(io.MultiWriter(w, sum))
	if err != nil {
		return m, "", err
	}
	archive := tar.NewWriter(packer)
	if err := writeManifest(archive, m); err != nil {
		return m, "", err
	}
	for _, e := range m.Programs {
		progress(e)
		if err := writeProgram(ctx, archive, e, files[e.Program].Path); err != nil {
			return m, "", err
		}
	}
	if err := archive.Close(); err != nil {
		return m, "", err
	}
	err = packer.Close()
	return m, hex.EncodeToString(sum.Sum(nil)), err
}

func header(name string, size, mode int64) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: mode, ModTime: time.Unix(0, 0)}
}

func writeManifest(archive *tar.Writer, m Manifest) error {
	var text bytes.Buffer
	if err := m.encode(&text); err != nil {
		return err
	}
	if err := archive.WriteHeader(header(manifestName, int64(text.Len()), 0o644)); err != nil {
		return err
	}
	_, err := text.WriteTo(archive)
	return err
}

func (m Manifest) encode(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(m)
}

// writeProgram checks the file again, since it may have changed after it was fetched.
func writeProgram(ctx context.Context, archive *tar.Writer, e Entry, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := archive.WriteHeader(header(e.Path(), e.Size, 0o755)); err != nil {
		return err
	}
	return artifact.Copy(archive, cancellable{ctx, io.LimitReader(file, e.Size)}, e.Program, e.SHA256)
}

// A cancellable reader fails once its context has ended.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}
