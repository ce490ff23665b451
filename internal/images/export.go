package images

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// Exported is one image for a registry.
type Exported struct {
	// Key picks it from the archive, as in skopeo's oci-archive:FILE:KEY.
	Key string
	// Name is the reference under which containerd imports it.
	Name string
	// Builds has a Spec for each architecture. Their Name and Base are not used.
	Builds []Spec
}

// Export writes an OCI archive with an index for each image, and returns the digests of those.
// Unlike Assemble it compresses the layers, and holds one at a time in memory.
func Export(w io.Writer, exported ...Exported) ([]digest.Digest, error) {
	a := archive{tar: tar.NewWriter(w)}
	a.addFile(oci.ImageLayoutFile, a.marshal(oci.ImageLayout{Version: oci.ImageLayoutVersion}))
	all := oci.Index{Versioned: schema, MediaType: oci.MediaTypeImageIndex}
	var digests []digest.Digest
	for _, image := range exported {
		builds := oci.Index{Versioned: schema, MediaType: oci.MediaTypeImageIndex}
		for _, spec := range image.Builds {
			packed, content, err := compressLayer(spec.Files)
			if err != nil {
				return nil, err
			}
			layer := a.addBlob(oci.MediaTypeImageLayerGzip, packed)
			builds.Manifests = append(builds.Manifests, a.addManifest(spec, []oci.Descriptor{layer}, []digest.Digest{content}))
		}
		index := a.addBlob(oci.MediaTypeImageIndex, a.marshal(builds))
		index.Annotations = map[string]string{nameAnnotation: image.Name, oci.AnnotationRefName: image.Key}
		all.Manifests, digests = append(all.Manifests, index), append(digests, index.Digest)
	}
	return digests, a.finish(all)
}

// compressLayer also returns the digest of the layer before its compression.
func compressLayer(files []File) ([]byte, digest.Digest, error) {
	files, err := layout(files)
	if err != nil {
		return nil, "", err
	}
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	plain, err := describeLayer(compressor, files)
	if err == nil {
		err = compressor.Close()
	}
	return packed.Bytes(), plain.Digest, err
}
