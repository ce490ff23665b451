package images

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestExportHasABuildForEachArchitecture(t *testing.T) {
	build := func(arch string) Spec { return Spec{Arch: arch, Files: []File{{Path: "/p", Text: arch}}} }
	var out bytes.Buffer
	digests, err := Export(&out, Exported{Key: "test", Name: testName, Builds: []Spec{build("amd64"), build("arm64")}})
	testkit.Must(t, err)
	_, files := untar(t, out.Bytes())
	var all, builds oci.Index
	testkit.Must(t, json.Unmarshal(files[oci.ImageIndexFile], &all))
	testkit.Must(t, json.Unmarshal(files[blobPath(all.Manifests[0])], &builds))
	if top := all.Manifests[0]; top.Digest != digests[0] || top.Annotations[oci.AnnotationRefName] != "test" || len(builds.Manifests) != 2 {
		t.Fatalf("got %+v with %+v", all, builds)
	}
	for _, entry := range builds.Manifests {
		var manifest oci.Manifest
		var image oci.Image
		testkit.Must(t, json.Unmarshal(files[blobPath(entry)], &manifest))
		testkit.Must(t, json.Unmarshal(files[blobPath(manifest.Config)], &image))
		packed, err := gzip.NewReader(bytes.NewReader(files[blobPath(manifest.Layers[0])]))
		testkit.Must(t, err)
		layer, err := io.ReadAll(packed)
		testkit.Must(t, err)
		arch := entry.Platform.Architecture
		if _, content := untar(t, layer); string(content["p"]) != arch || image.Architecture != arch || image.RootFS.DiffIDs[0] != digest.FromBytes(layer) {
			t.Errorf("the build for %s holds %q, and is %+v", arch, content, image)
		}
	}
}
