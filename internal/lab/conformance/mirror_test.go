package conformance

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func archiveOf(t *testing.T, specs ...images.Spec) *os.File {
	archive, err := os.Create(filepath.Join(t.TempDir(), "images.tar"))
	testkit.Must(t, err)
	t.Cleanup(func() { _ = archive.Close() })
	if len(specs) > 0 {
		testkit.Must(t, images.Assemble(archive, specs...))
	}
	_, err = archive.Seek(0, 0)
	testkit.Must(t, err)
	return archive
}

func TestTheMirrorServesAnImageAsContainerdAsksForIt(t *testing.T) {
	m, err := newMirror(archiveOf(t,
		images.Spec{Name: "one.invalid/a/b:1", Files: []images.File{{Path: "/x", Text: "first"}}},
		images.Spec{Name: "two.invalid/a/b:1", Files: []images.File{{Path: "/x", Text: "second"}}},
	))
	testkit.Must(t, err)
	if got := m.registries(); !maps.Equal(got, map[string]bool{"one.invalid": true, "two.invalid": true}) {
		t.Errorf("the registries are %v", got)
	}
	get := func(path string, status int) []byte {
		t.Helper()
		reply := httptest.NewRecorder()
		m.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/v2/a/b/"+path, nil))
		if reply.Code != status {
			t.Fatalf("%s gave %d, want %d", path, reply.Code, status)
		}
		if told := reply.Header().Get("Docker-Content-Digest"); status == http.StatusOK && told != digest.FromBytes(reply.Body.Bytes()).String() {
			t.Fatalf("%s does not match its digest %s", path, told)
		}
		return reply.Body.Bytes()
	}
	var first, second oci.Manifest
	testkit.Must(t, json.Unmarshal(get("manifests/1?ns=one.invalid", http.StatusOK), &first))
	testkit.Must(t, json.Unmarshal(get("manifests/1?ns=two.invalid", http.StatusOK), &second))
	if first.Layers[0].Digest == second.Layers[0].Digest {
		t.Error("both registries have the same image")
	}
	get("blobs/"+first.Config.Digest.String(), http.StatusOK)
	get("blobs/"+first.Layers[0].Digest.String(), http.StatusOK)
	get("manifests/2?ns=one.invalid", http.StatusNotFound)
	get("manifests/1?ns=three.invalid", http.StatusNotFound)
}

func TestTheMirrorRefusesAnEmptyArchive(t *testing.T) {
	if _, err := newMirror(archiveOf(t)); err == nil || !strings.Contains(err.Error(), "delete it") {
		t.Errorf("got %v", err)
	}
}
