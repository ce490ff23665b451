package artifact

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestEveryOfficialAssetIsDownloadedOnce(t *testing.T) {
	f := newFixture(t)
	var wg sync.WaitGroup
	for _, arch := range []string{"amd64", "arm64"} {
		for _, c := range release.Components {
			for _, name := range c.Programs() {
				for range 3 {
					wg.Go(func() { f.wantProgram(Source{}, versions.Program(name, arch), "") })
				}
			}
		}
	}
	wg.Wait()
	for location := range f.files {
		if !strings.Contains(strings.ToLower(location), "sha256") {
			f.wantRequests(location, 1)
		}
	}
}

func TestCacheServesAnotherProcessAndMendsItself(t *testing.T) {
	f := newFixture(t)
	file := f.wantProgram(Source{}, kubelet, "")
	web := f.web
	f.Cache = NewCache(f.dir, nil)
	f.web = web
	f.wantProgram(Source{}, kubelet, file.Digest)
	f.wantProgram(Source{Directory: f.dir}, kubelet, "")
	f.wantRequests(kubeletLocation+".sha256", 1)

	write(t, file.Path, program("damaged kubelet", "amd64"))
	f.wantProgram(Source{}, kubelet, "")
	testkit.Must(t, os.Remove(file.Path+".sha256"))
	f.wantProgram(Source{}, kubelet, "")
	f.wantRequests(kubeletLocation, 3)
}

func TestBadDownloadIsRefusedAndNotKept(t *testing.T) {
	const coredns = "github.com/coredns/coredns/releases/download/v1.14.6/coredns_1.14.6_linux_amd64.tgz"
	good := tgz(t, "amd64", "coredns")
	for name, c := range map[string]struct{ content, checksum, want string }{
		"corrupt":       {good + "x", sum(good), "is corrupt"},
		"login page":    {good, "<html>", "holds no SHA-256"},
		"another's sum": {good, sum(good) + "  other.tgz", "holds no SHA-256"},
		"huge sum":      {good, strings.Repeat("x", maxChecksumSize+1), "larger than"},
		"wrong arch":    {content: tgz(t, "arm64", "coredns"), want: "built for arm64"},
		"no archive":    {content: "plain text, not gzip", want: "unpack"},
		"link":          {content: tgz(t, "amd64", "other", "coredns -> other"), want: "holds no coredns"},
		"outside":       {content: tgz(t, "amd64", "../coredns"), want: "holds no coredns"},
		"twice":         {content: tgz(t, "amd64", "coredns", "./coredns"), want: "twice"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if c.checksum == "" {
				c.checksum = sum(c.content)
			}
			f.files[coredns], f.files[coredns+".sha256"] = c.content, c.checksum
			_, err := f.Fetch(t.Context(), Source{}, versions.Program("coredns", "amd64"), "")
			wantError(t, err, true, coredns, c.want)
			testkit.Must(t, filepath.WalkDir(f.dir, func(path string, d fs.DirEntry, err error) error {
				if err == nil && !d.IsDir() {
					t.Errorf("%s was left behind", path)
				}
				return err
			}))
		})
	}
}

func TestPin(t *testing.T) {
	f := newFixture(t)
	for range 2 {
		_, err := f.Fetch(t.Context(), Source{}, kubelet, sum("another build"))
		wantError(t, err, true, kubeletLocation, "pinned "+sum("another build"))
	}
	f.wantRequests(kubeletLocation, 1)

	// A cached build that contradicts the pin gives way to the source's.
	other := program("other", "amd64")
	write(t, pathIn(f.dir, kubelet), other)
	write(t, pathIn(f.dir, kubelet)+".sha256", sum(other))
	f.wantProgram(Source{}, kubelet, sum(program("kubelet", "amd64")))
}

func TestTransientFailuresAreRetried(t *testing.T) {
	f := newFixture(t)
	f.intercept = func(w http.ResponseWriter, _ *http.Request, location string, n int) bool {
		if location != kubeletLocation || n > 2 {
			return false
		}
		if n == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else { // cut short, yet longer than the real file
			w.Header().Set("Content-Length", "1000")
			_, _ = w.Write(make([]byte, 500))
		}
		return true
	}
	f.wantProgram(Source{}, kubelet, "")
	f.wantRequests(kubeletLocation, 3)
}

func TestStallTimesOut(t *testing.T) {
	for _, midway := range []bool{false, true} {
		f := newFixture(t)
		f.web.stall = 20 * time.Millisecond
		f.intercept = func(w http.ResponseWriter, r *http.Request, _ string, _ int) bool {
			if midway {
				_, _ = w.Write([]byte("ab"))
				_ = http.NewResponseController(w).Flush()
			}
			<-r.Context().Done()
			return true
		}
		_, err := f.Fetch(t.Context(), Source{}, kubelet, "")
		wantError(t, err, false, kubeletLocation, "stalled", "tried 3 times")
	}
}

func TestMissingVersionIsNotRetried(t *testing.T) {
	f := newFixture(t)
	delete(f.files, kubeletLocation)
	_, err := f.Fetch(t.Context(), Source{}, kubelet, "")
	wantError(t, err, true, kubeletLocation, "404")
	f.wantRequests(kubeletLocation, 1)
}

func TestCancelledFetchDoesNotFailAnother(t *testing.T) {
	f := newFixture(t)
	started := make(chan struct{})
	f.intercept = func(_ http.ResponseWriter, r *http.Request, location string, n int) bool {
		if location != kubeletLocation || n > 1 {
			return false
		}
		close(started)
		<-r.Context().Done()
		return true
	}
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		if _, err := f.Fetch(ctx, Source{}, kubelet, ""); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want cancellation", err)
		}
	})
	<-started
	wg.Go(func() { f.wantProgram(Source{}, kubelet, "") })
	cancel()
	wg.Wait()
}

func TestRedirects(t *testing.T) {
	f := newFixture(t)
	f.files["cdn.test/kubelet"] = f.files[kubeletLocation]
	f.intercept = func(w http.ResponseWriter, r *http.Request, location string, n int) bool {
		if location != kubeletLocation {
			return false
		}
		http.Redirect(w, r, map[int]string{1: "http", 2: "https"}[n]+"://cdn.test/kubelet", http.StatusFound)
		return true
	}
	_, err := f.Fetch(t.Context(), Source{}, kubelet, "")
	wantError(t, err, true, "plain HTTP")
	f.wantProgram(Source{}, kubelet, "")
}

func TestMirror(t *testing.T) {
	f := newFixture(t)
	for _, location := range []string{kubeletLocation, kubeletLocation + ".sha256"} {
		f.files["mirror.test/k8s/"+location] = f.files[location]
	}
	f.intercept = func(w http.ResponseWriter, r *http.Request, _ string, _ int) bool {
		if user, password, _ := r.BasicAuth(); user == "me" && password == "hunter/2" {
			return false
		}
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}
	for mirror, want := range map[string]string{
		"https://mirror.test/k8s":               "https://mirror.test/k8s/" + kubeletLocation + ".sha256: 401",
		"https://me:hunter%2F2@mirror.test/k8s": "no user or password",
		"https://me:1/hunter@mirror.test/k8s":   "no user or password",
		"https://me:1#hunter@mirror.test/k8s":   "no user or password",
		"https://mirror.test/k8s?token=hunter":  "not a URL",
		"mirror.test":                           "not a URL",
	} {
		_, err := f.Fetch(t.Context(), Source{Mirror: mirror}, kubelet, "")
		wantError(t, err, true, want)
		if strings.Contains(err.Error(), "hunter") {
			t.Errorf("the password is in: %v", err)
		}
	}
	f.secrets = func(context.Context, service.Secret) ([]byte, error) {
		return []byte(`{"username": "me", "password": "hunter/2"}`), nil
	}
	f.wantProgram(Source{Mirror: "https://mirror.test/k8s/", Credential: "mirror"}, kubelet, "")
	f.wantRequests(kubeletLocation, 0)
}
