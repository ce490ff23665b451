package images

import (
	"archive/tar"
	"bytes"
	"cmp"
	_ "crypto/sha256" // for go-digest
	"encoding/json"
	"fmt"
	"io"
	"path"
	"runtime"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// containerd names an imported image after this annotation.
const nameAnnotation = "io.containerd.image.name"

// Spec describes an image of one layer.
type Spec struct {
	// Name is a full reference, with a registry host and a tag.
	Name string
	// Arch is a GOARCH value. Empty means this program's.
	Arch       string
	Files      []File
	Entrypoint []string
	Cmd        []string
	User       string
}

// Assemble streams spec to w as an OCI archive. The bytes depend only on spec
// and on the content of its files, which are read twice and never held in memory.
func Assemble(w io.Writer, spec Spec) error {
	if err := checkName(spec.Name); err != nil {
		return err
	}
	files, err := layout(spec.Files)
	if err != nil {
		return err
	}
	// A blob's digest and size go before its content.
	layer, err := describeLayer(io.Discard, files)
	if err != nil {
		return err
	}

	a := archive{tar: tar.NewWriter(w)}
	platform := oci.Platform{OS: "linux", Architecture: cmp.Or(spec.Arch, runtime.GOARCH)}
	version := specs.Versioned{SchemaVersion: 2}
	a.addFile(oci.ImageLayoutFile, a.marshal(oci.ImageLayout{Version: oci.ImageLayoutVersion}))
	config := a.addBlob(oci.MediaTypeImageConfig, a.marshal(oci.Image{
		Platform: platform,
		Config: oci.ImageConfig{
			Entrypoint: spec.Entrypoint,
			Cmd:        spec.Cmd,
			User:       spec.User,
			Env:        []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
		},
		RootFS: oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.Digest}},
	}))
	manifest := a.addBlob(oci.MediaTypeImageManifest, a.marshal(oci.Manifest{
		Versioned: version, MediaType: oci.MediaTypeImageManifest, Config: config, Layers: []oci.Descriptor{layer},
	}))
	manifest.Platform = &platform
	manifest.Annotations = map[string]string{nameAnnotation: spec.Name, oci.AnnotationRefName: spec.Name}
	a.addLayer(layer, files)
	// The index comes last, so that an archive cut short names no image.
	a.addFile(oci.ImageIndexFile, a.marshal(oci.Index{Versioned: version, MediaType: oci.MediaTypeImageIndex, Manifests: []oci.Descriptor{manifest}}))
	if a.err != nil {
		return a.err
	}
	return a.tar.Close()
}

// archive writes nothing more after its first error.
type archive struct {
	tar *tar.Writer
	err error
}

func (a *archive) marshal(document any) []byte {
	data, err := json.Marshal(document)
	a.err = cmp.Or(a.err, err)
	return data
}

func (a *archive) addFile(name string, data []byte) {
	if a.err == nil {
		a.err = writeRegular(a.tar, name, 0o644, int64(len(data)), bytes.NewReader(data))
	}
}

func (a *archive) addBlob(mediaType string, data []byte) oci.Descriptor {
	blob := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	a.addFile(blobPath(blob), data)
	return blob
}

func (a *archive) addLayer(layer oci.Descriptor, files []File) {
	if a.err != nil {
		return
	}
	if a.err = a.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: blobPath(layer), Mode: 0o644, Size: layer.Size}); a.err != nil {
		return
	}
	written, err := describeLayer(a.tar, files)
	if a.err = err; err == nil && written.Digest != layer.Digest {
		a.err = fmt.Errorf("a file changed while it was read: the layer was %s and is %s", layer.Digest, written.Digest)
	}
}

func blobPath(blob oci.Descriptor) string {
	return path.Join(oci.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded())
}

// describeLayer writes the layer to w. It is not compressed: it never crosses a network.
func describeLayer(w io.Writer, files []File) (oci.Descriptor, error) {
	digester := digest.SHA256.Digester()
	var size counter
	err := writeLayer(io.MultiWriter(w, digester.Hash(), &size), files)
	return oci.Descriptor{MediaType: oci.MediaTypeImageLayer, Digest: digester.Digest(), Size: int64(size)}, err
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
