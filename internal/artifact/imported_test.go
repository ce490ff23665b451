package artifact

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// put adds a program to an artifact directory, and returns its path.
func put(t *testing.T, dir string, p release.Program, content string) string {
	t.Helper()
	path := pathIn(dir, p)
	write(t, path, content)
	write(t, path+".sha256", sum(content))
	return path
}

func (f *fixture) bundleDir(id string) string { return filepath.Join(BundlesDir(f.dir), id) }

func (f *fixture) wantNoRequests() {
	f.t.Helper()
	f.countMu.Lock()
	defer f.countMu.Unlock()
	if len(f.counts) > 0 {
		f.t.Errorf("got requests: %v", f.counts)
	}
}

func TestImportedProgramNeedsNoSource(t *testing.T) {
	f := newFixture(t)
	empty := Source{Directory: t.TempDir()}
	put(t, f.bundleDir(".unfinished"), kubelet, program("kubelet", "amd64"))
	_, err := f.Fetch(t.Context(), empty, kubelet, "")
	wantError(t, err, true, "is missing")

	path := put(t, f.bundleDir("a"), kubelet, program("kubelet", "amd64"))
	for _, src := range []Source{{}, {Mirror: "https://mirror.test", Credential: "unread"}, empty} {
		if file := f.wantProgram(src, kubelet, ""); file.Path != path {
			t.Errorf("with %+v, got %s", src, file.Path)
		}
	}
	f.wantNoRequests()

	// A directory's own file goes first, even to be refused.
	write(t, put(t, empty.Directory, kubelet, program("kubelet", "amd64")), "damaged")
	_, err = f.Fetch(t.Context(), empty, kubelet, "")
	wantError(t, err, true, "is corrupt")
}

func TestPinChoosesAmongBundles(t *testing.T) {
	f := newFixture(t)
	earlier, later := program("earlier", "amd64"), program("later", "amd64")
	put(t, f.bundleDir("a"), kubelet, earlier)
	put(t, f.bundleDir("b"), kubelet, later)
	testkit.Must(t, os.Chtimes(f.bundleDir("a"), time.Time{}, time.Now().Add(-time.Hour)))
	for pinned, want := range map[string]string{"": later, sum(earlier): earlier, sum(later): later} {
		if file, err := f.Fetch(t.Context(), Source{}, kubelet, pinned); err != nil || file.Digest != sum(want) {
			t.Errorf("pinned %q: got %+v, %v", pinned, file, err)
		}
	}
	f.wantNoRequests()
	f.wantProgram(Source{}, kubelet, sum(program("kubelet", "amd64")))
}

func TestFailedDownloadSaysWhatIsImported(t *testing.T) {
	f := newFixture(t)
	clear(f.files)
	path := put(t, f.bundleDir("a"), kubelet, program("kubelet", "amd64"))
	put(t, f.bundleDir("a"), versions.Program("etcd", "amd64"), program("etcd", "amd64"))
	fails := func(p release.Program, pinned string, parts ...string) {
		t.Helper()
		_, err := f.Fetch(t.Context(), Source{}, p, pinned)
		wantError(t, err, true, append(parts, "404")...)
	}
	fails(versions.Program("kubelet", "arm64"), "", "hold Kubernetes 1.35.4 for amd64.", "bundle create --kubernetes-version 1.35.4 --arch arm64", "set kubernetes_version")
	fails(release.Program{Name: "etcd", Version: "3.7.4", Arch: "amd64"}, "", "1.35.4 for amd64, with etcd 3.6.17 for amd64.")
	fails(kubelet, sum("other"), "the build in the imported bundle a", "this cluster pinned")
	write(t, path, "damaged")
	fails(kubelet, "", "the imported bundle a is damaged, so import it again")
}
