package images

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

const testName = "slipway.invalid/test:1"

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	testkit.Must(t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

func untar(t *testing.T, data []byte) (listing []string, contents map[string][]byte) {
	contents = map[string][]byte{}
	for r := tar.NewReader(bytes.NewReader(data)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return listing, contents
		}
		testkit.Must(t, err)
		listing = append(listing, strings.TrimSpace(fmt.Sprintf("%s %o %s", h.Name, h.Mode, h.Linkname)))
		contents[h.Name], err = io.ReadAll(r)
		testkit.Must(t, err)
	}
}

func TestAssemble(t *testing.T) {
	program := writeFile(t, "program")
	spec := Spec{Name: testName, Entrypoint: []string{"/usr/bin/box"}, Cmd: []string{"sh"}, User: "65535", Files: []File{
		{Path: "/usr/bin/box", Source: program}, {Path: "/bin/sh", Link: "/usr/bin/box"}, {Path: "/tmp", Mode: 0o1777},
	}}
	var first, second bytes.Buffer
	testkit.Must(t, Assemble(&first, spec))
	testkit.Must(t, os.Chtimes(program, time.Unix(1e9, 0), time.Unix(1e9, 0)))
	slices.Reverse(spec.Files)
	testkit.Must(t, Assemble(&second, spec))
	if !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Error("the archive depends on file times or on the order of files")
	}

	_, files := untar(t, first.Bytes())
	blob := func(d oci.Descriptor) []byte {
		data := files["blobs/sha256/"+d.Digest.Encoded()]
		if digest.FromBytes(data) != d.Digest || int64(len(data)) != d.Size {
			t.Fatalf("the %s does not match its descriptor", d.MediaType)
		}
		return data
	}
	var index oci.Index
	var manifest oci.Manifest
	var image oci.Image
	testkit.Must(t, json.Unmarshal(files["index.json"], &index))
	testkit.Must(t, json.Unmarshal(blob(index.Manifests[0]), &manifest))
	testkit.Must(t, json.Unmarshal(blob(manifest.Config), &image))
	if got, want := fmt.Sprint(image.Config.Entrypoint, image.Config.Cmd, image.Config.User), "[/usr/bin/box] [sh]65535"; got != want {
		t.Errorf("the image runs %s, want %s", got, want)
	}
	listing, contents := untar(t, blob(manifest.Layers[0]))
	want := []string{"bin/ 755", "bin/sh 777 /usr/bin/box", "tmp/ 1777", "usr/ 755", "usr/bin/ 755", "usr/bin/box 755"}
	if !slices.Equal(listing, want) || string(contents["usr/bin/box"]) != "program" {
		t.Errorf("the layer holds %q, want %q", listing, want)
	}
}

func TestAssembleSharesLayers(t *testing.T) {
	base := [][]File{{{Path: "/base", Text: "shared content"}}}
	var out bytes.Buffer
	testkit.Must(t, Assemble(&out,
		Spec{Name: testName, Base: base, Files: []File{{Path: "/first"}}},
		Spec{Name: testName + "b", Base: base, Files: []File{{Path: "/second"}}}))
	if n := bytes.Count(out.Bytes(), []byte("shared content")); n != 1 {
		t.Errorf("the archive holds the base %d times", n)
	}
	_, files := untar(t, out.Bytes())
	var index oci.Index
	testkit.Must(t, json.Unmarshal(files["index.json"], &index))
	var got []string
	for _, image := range index.Manifests {
		var manifest oci.Manifest
		testkit.Must(t, json.Unmarshal(files[blobPath(image)], &manifest))
		got = append(got, image.Annotations[nameAnnotation])
		for _, layer := range manifest.Layers {
			listing, _ := untar(t, files[blobPath(layer)])
			got = append(got, listing...)
		}
	}
	if want := []string{testName, "base 755", "first/ 755", testName + "b", "base 755", "second/ 755"}; !slices.Equal(got, want) {
		t.Errorf("the archive holds %q, want %q", got, want)
	}
}

func TestAssembleRefusesBadInput(t *testing.T) {
	for want, spec := range map[string]Spec{
		"not of the form":     {Name: "pause:1"},
		"clean absolute path": {Name: testName, Files: []File{{Path: "/a/../../b"}}},
		"listed twice":        {Name: testName, Files: []File{{Path: "/a"}, {Path: "/a"}}},
		"not a folder":        {Name: testName, Files: []File{{Path: "/a", Link: "b"}, {Path: "/a/c"}}},
		"both a file and":     {Name: testName, Files: []File{{Path: "/a", Link: "b", Source: "c"}}},
		"source and a text":   {Name: testName, Files: []File{{Path: "/a", Text: "b", Source: "c"}}},
		"not a regular file":  {Name: testName, Files: []File{{Path: "/a", Source: t.TempDir()}}},
	} {
		var out bytes.Buffer
		if err := Assemble(&out, spec); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("got %v and %d bytes, want %q", err, out.Len(), want)
		}
	}
}
