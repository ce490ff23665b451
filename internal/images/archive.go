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
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// containerd names an imported image after this annotation.
const nameAnnotation = "io.containerd.image.name"

var schema = specs.Versioned{SchemaVersion: 2}

// Spec describes an image.
type Spec struct {
	// Name is a full reference, with a registry host and a tag.
	Name string
	// Arch is a GOARCH value. Empty means this program's.
	Arch string
	// Base holds the layers beneath that of Files, lowest first.
	Base       [][]File
	Files      []File
	Entrypoint []string
	Cmd        []string
	User       string
	Labels     map[string]string
}

// Assemble streams specs to w as one OCI archive, which holds a layer once however many images have it.
// The bytes depend only on specs and on the content of their files, which are read twice and never held in memory.
func Assemble(w io.Writer, specs ...Spec) error {
	// A blob's digest and size go before its content.
	var layers layerSet
	stacks := make([][]oci.Descriptor, len(specs))
	for i, spec := range specs {
		if err := checkName(spec.Name); err != nil {
			return err
		}
		for _, files := range slices.Concat(spec.Base, [][]File{spec.Files}) {
			blob, err := layers.add(files)
			if err != nil {
				return err
			}
			stacks[i] = append(stacks[i], blob)
		}
	}

	a := archive{tar: tar.NewWriter(w)}
	a.addFile(oci.ImageLayoutFile, a.marshal(oci.ImageLayout{Version: oci.ImageLayoutVersion}))
	index := oci.Index{Versioned: schema, MediaType: oci.MediaTypeImageIndex}
	for i, spec := range specs {
		var contents []digest.Digest
		for _, layer := range stacks[i] {
			contents = append(contents, layer.Digest)
		}
		manifest := a.addManifest(spec, stacks[i], contents)
		manifest.Annotations = map[string]string{nameAnnotation: spec.Name, oci.AnnotationRefName: spec.Name}
		index.Manifests = append(index.Manifests, manifest)
	}
	for _, l := range layers {
		a.addLayer(l.blob, l.files)
	}
	return a.finish(index)
}

type describedLayer struct {
	files []File
	blob  oci.Descriptor
}

// layerSet holds the distinct layers of an archive, in the order of their first use.
type layerSet []describedLayer

func (s *layerSet) add(files []File) (oci.Descriptor, error) {
	files, err := layout(files)
	if err != nil {
		return oci.Descriptor{}, err
	}
	for _, l := range *s {
		if slices.Equal(l.files, files) {
			return l.blob, nil
		}
	}
	blob, err := describeLayer(io.Discard, files)
	*s = append(*s, describedLayer{files, blob})
	return blob, err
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

// finish puts the index last, so that an archive cut short names no image.
func (a *archive) finish(index oci.Index) error {
	a.addFile(oci.ImageIndexFile, a.marshal(index))
	if a.err != nil {
		return a.err
	}
	return a.tar.Close()
}

// addManifest takes the digests that the layers have when they are not compressed.
func (a *archive) addManifest(spec Spec, layers []oci.Descriptor, contents []digest.Digest) oci.Descriptor {
	platform := oci.Platform{OS: "linux", Architecture: cmp.Or(spec.Arch, runtime.GOARCH)}
	config := a.addBlob(oci.MediaTypeImageConfig, a.marshal(oci.Image{
		Platform: platform,
		Config: oci.ImageConfig{
			Entrypoint: spec.Entrypoint,
			Cmd:        spec.Cmd,
			User:       spec.User,
			Env:        []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
			Labels:     spec.Labels,
		},
		RootFS: oci.RootFS{Type: "layers", DiffIDs: contents},
	}))
	manifest := a.addBlob(oci.MediaTypeImageManifest, a.marshal(oci.Manifest{
		Versioned: schema, MediaType: oci.MediaTypeImageManifest, Config: config, Layers: layers,
	}))
	manifest.Platform = &platform
	return manifest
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

// describeLayer writes the layer to w. It does not compress it.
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
