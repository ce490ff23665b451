package artifact

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

var versions = release.Versions{Kubernetes: "1.35.4", Etcd: "3.6.17", Containerd: "2.4.2", Runc: "1.5.3", CNI: "1.9.1", CoreDNS: "1.14.6"}

var kubelet = versions.Program("kubelet", "amd64")

const kubeletLocation = "dl.k8s.io/release/v1.35.4/bin/linux/amd64/kubelet"

func program(name, arch string) string { return testkit.Program(arch, name) }

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func write(t *testing.T, path, content string) {
	t.Helper()
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testkit.Must(t, os.WriteFile(path, []byte(content), 0o755))
}

// tgz archives a program for each entry. "a/" is a folder, and "a -> b" a link.
func tgz(t *testing.T, arch string, entries ...string) string {
	t.Helper()
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	w := tar.NewWriter(zip)
	for _, entry := range entries {
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			testkit.Must(t, w.WriteHeader(&tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}))
		} else if strings.HasSuffix(entry, "/") {
			testkit.Must(t, w.WriteHeader(&tar.Header{Name: entry, Typeflag: tar.TypeDir}))
		} else {
			content := program(filepath.Base(entry), arch)
			testkit.Must(t, w.WriteHeader(&tar.Header{Name: entry, Size: int64(len(content)), Mode: 0o755}))
			_, err := w.Write([]byte(content))
			testkit.Must(t, err)
		}
	}
	testkit.Must(t, errors.Join(w.Close(), zip.Close()))
	return out.String()
}

// officialFiles spells out each project's release layout, by host and path.
func officialFiles(t *testing.T) map[string]string {
	files := map[string]string{}
	listed := func(dir, name, content, list string) {
		files[dir+name] = content
		files[dir+list] += sum(content) + "  " + name + "\n"
	}
	const runc = "github.com/opencontainers/runc/releases/download/v1.5.3/"
	files[runc+"runc.sha256sum"] = "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n"
	for _, arch := range []string{"amd64", "arm64"} {
		for _, name := range release.Kubernetes.Programs() {
			location := "dl.k8s.io/release/v1.35.4/bin/linux/" + arch + "/" + name
			files[location], files[location+".sha256"] = program(name, arch), sum(program(name, arch))
		}
		top := "etcd-v3.6.17-linux-" + arch
		listed("github.com/etcd-io/etcd/releases/download/v3.6.17/", top+".tar.gz",
			tgz(t, arch, top+"/", top+"/Documentation/etcd", top+"/etcdctl", top+"/etcd"), "SHA256SUMS")
		name := "containerd-static-2.4.2-linux-" + arch + ".tar.gz"
		listed("github.com/containerd/containerd/releases/download/v2.4.2/", name,
			tgz(t, arch, "bin/", "bin/containerd-stress", "bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"), name+".sha256sum")
		listed(runc, "runc."+arch, program("runc", arch), "runc.sha256sum")
		plugins := []string{"./", "./README.md"}
		for _, plugin := range release.CNIPlugins {
			plugins = append(plugins, "./"+plugin)
		}
		name = "cni-plugins-linux-" + arch + "-v1.9.1.tgz"
		listed("github.com/containernetworking/plugins/releases/download/v1.9.1/", name, tgz(t, arch, plugins...), name+".sha256")
		name = "coredns_1.14.6_linux_" + arch + ".tgz"
		listed("github.com/coredns/coredns/releases/download/v1.14.6/", name, tgz(t, arch, "coredns"), name+".sha256")
	}
	files[runc+"runc.sha256sum"] += "-----BEGIN PGP SIGNATURE-----\n\niHUEARYIAB0W\n=Ab3d\n-----END PGP SIGNATURE-----\n"
	return files
}

// A fixture is a cache whose every request, whatever its host, goes to one local server.
type fixture struct {
	*Cache
	t      *testing.T
	server *httptest.Server
	files  map[string]string
	// intercept may answer the nth request for a location itself.
	intercept func(w http.ResponseWriter, r *http.Request, location string, n int) bool

	countMu sync.Mutex
	counts  map[string]int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Cache: NewCache(t.TempDir(), nil), t: t, files: officialFiles(t), counts: map[string]int{}}
	f.server = httptest.NewServer(f)
	t.Cleanup(f.server.Close)
	f.web.client.Transport = f
	f.web.pause = time.Millisecond
	return f
}

func (f *fixture) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host = r.URL.Host
	r.Header.Set("Scheme", r.URL.Scheme)
	r.URL.Scheme, r.URL.Host = "http", f.server.Listener.Addr().String()
	return f.server.Client().Transport.RoundTrip(r)
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	location := r.Host + r.URL.Path
	f.countMu.Lock()
	f.counts[location]++
	n := f.counts[location]
	f.countMu.Unlock()
	if f.intercept != nil && f.intercept(w, r, location, n) {
		return
	}
	content, ok := f.files[location]
	if !ok || r.Header.Get("Scheme") != "https" {
		http.NotFound(w, r)
		return
	}
	_, _ = w.Write([]byte(content))
}

func (f *fixture) wantRequests(location string, want int) {
	f.t.Helper()
	f.countMu.Lock()
	defer f.countMu.Unlock()
	if got := f.counts[location]; got != want {
		f.t.Errorf("%d requests for %s, want %d", got, location, want)
	}
}

func (f *fixture) wantProgram(src Source, p release.Program, pinned string) File {
	f.t.Helper()
	file, err := f.Fetch(f.t.Context(), src, p, pinned)
	if err != nil {
		f.t.Error(err)
		return file
	}
	want := program(p.Name, p.Arch)
	if got, err := os.ReadFile(file.Path); string(got) != want || file.Digest != sum(want) || file.Size != int64(len(want)) {
		f.t.Errorf("%s: got %+v holding %q, %v", p, file, got, err)
	}
	return file
}

func wantError(t *testing.T, err error, permanent bool, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	var p interface{ Permanent() bool }
	if got := errors.As(err, &p) && p.Permanent(); got != permanent {
		t.Errorf("permanent = %v for: %v", got, err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("no %q in: %v", part, err)
		}
	}
}
