package conformance

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// A mirror is a read-only registry of one OCI archive, for the tests whose pods must pull an image that the node has.
type mirror struct {
	// files are the archive's, by the last element of their names. For a blob that is its digest.
	files map[string]*io.SectionReader
	// manifests are the images', by their full references.
	manifests map[string]oci.Descriptor
}

// newMirror reads from archive for as long as it serves.
func newMirror(archive *os.File) (*mirror, error) {
	m := &mirror{files: map[string]*io.SectionReader{}, manifests: map[string]oci.Descriptor{}}
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", archive.Name(), err)
		}
		offset, err := archive.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		m.files[path.Base(header.Name)] = io.NewSectionReader(archive, offset, header.Size)
	}
	var index oci.Index
	if file := m.files[oci.ImageIndexFile]; file == nil || json.NewDecoder(file).Decode(&index) != nil {
		return nil, fmt.Errorf("%s has no index of images: delete it, and it is made again", archive.Name())
	}
	for _, manifest := range index.Manifests {
		m.manifests[manifest.Annotations[oci.AnnotationRefName]] = manifest
	}
	return m, nil
}

// registries returns the hosts that the images' names begin with.
func (m *mirror) registries() map[string]bool {
	hosts := map[string]bool{}
	for name := range m.manifests {
		host, _, _ := strings.Cut(name, "/")
		hosts[host] = true
	}
	return hosts
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(path.Base(r.URL.Path), "sha256:")
	if repository, tag, ok := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2"), "/manifests/"); ok {
		w.Header().Set("Content-Type", oci.MediaTypeImageManifest)
		// containerd tells a mirror in "ns" which registry it stands for.
		if manifest, ok := m.manifests[r.URL.Query().Get("ns")+repository+":"+tag]; ok {
			name = manifest.Digest.Encoded()
		}
	}
	file := m.files[name]
	if file == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Docker-Content-Digest", "sha256:"+name)
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(file, 0, file.Size()))
}
