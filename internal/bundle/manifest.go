// Package bundle carries programs to a control host without a network, as one file: a tar file in zstd, with a manifest first.
//
// The same programs always make the same file. Reading streams, takes little memory, and accepts only the files that the manifest
// lists, each with its size, digest and architecture. An import shows whole or not at all, wherever it is cut off, and only Remove undoes one.
package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/release"
)

const (
	formatVersion = 1
	manifestName  = "slipway-bundle.json"

	maxManifestSize = 1 << 20
	maxPrograms     = 2000
	maxTotalSize    = 32 << 30
)

// Manifest says what a bundle holds.
type Manifest struct {
	Format int `json:"format"`
	// Slipway is the version that made the bundle.
	Slipway  string  `json:"slipway"`
	Programs []Entry `json:"programs"`
}

// An Entry is one program of a bundle.
type Entry struct {
	release.Program
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Size is that of all the programs, unpacked.
func (m Manifest) Size() (total int64) {
	for _, e := range m.Programs {
		total += e.Size
	}
	return total
}

// Versions lists those of a component, oldest first.
func (m Manifest) Versions(c release.Component) (versions []string) {
	for _, e := range m.Programs {
		if e.Component() == c && !slices.Contains(versions, e.Version) {
			versions = append(versions, e.Version)
		}
	}
	slices.SortFunc(versions, release.Compare)
	return versions
}

// Architectures lists, sorted, those for which a version of a component is there.
func (m Manifest) Architectures(c release.Component, version string) (architectures []string) {
	for _, e := range m.Programs {
		if e.Component() == c && e.Version == version {
			architectures = append(architectures, e.Arch)
		}
	}
	slices.Sort(architectures)
	return slices.Compact(architectures)
}

func readManifest(r io.Reader) (m Manifest, err error) {
	text, err := io.ReadAll(io.LimitReader(r, maxManifestSize+1))
	if err != nil {
		return m, err
	}
	if len(text) > maxManifestSize {
		return m, fmt.Errorf("its manifest is over the limit of %d MiB", maxManifestSize>>20)
	}
	// A newer format may give the other fields other types.
	var head struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(text, &head) == nil && head.Format > formatVersion {
		return m, fmt.Errorf("it has format %d, and this Slipway reads up to %d: upgrade Slipway, or make the bundle with this version", head.Format, formatVersion)
	}
	if err := json.Unmarshal(text, &m); err != nil {
		return m, fmt.Errorf("its manifest is not valid: %w", err)
	}
	return m, m.validate()
}

func (m Manifest) validate() error {
	switch {
	case m.Format < 1:
		return errors.New("its manifest names no format")
	case len(m.Programs) == 0:
		return errors.New("its manifest lists no program")
	case len(m.Programs) > maxPrograms:
		return fmt.Errorf("it has %d programs, over the limit of %d", len(m.Programs), maxPrograms)
	}
	listed := map[release.Program]bool{}
	for _, e := range m.Programs {
		switch err := artifact.Validate(e.Program); {
		case err != nil:
			return fmt.Errorf("its manifest, by Slipway %.40q, lists what this version cannot use: %.200s", m.Slipway, err.Error())
		case listed[e.Program]:
			return fmt.Errorf("its manifest lists %s twice", e.Path())
		case e.Size <= 0 || e.Size > artifact.MaxFileSize:
			return fmt.Errorf("its manifest gives %s %d bytes, and a program has from 1 byte to %d MiB", e.Path(), e.Size, artifact.MaxFileSize>>20)
		}
		listed[e.Program] = true
	}
	if m.Size() > maxTotalSize {
		return fmt.Errorf("its programs take %d GiB, over the limit of %d", m.Size()>>30, maxTotalSize>>30)
	}
	return nil
}
