//go:build mtest

package mtest

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/slipway-k8s/slipway/internal/images"
)

// busyboxImage is a registry that has one image, of a host's busybox, under every name.
func (s *scenario) busyboxImage(host string) http.Handler {
	program, err := s.lab.Exec(s.Context(), host, "cat", "/usr/bin/busybox").Output()
	s.must(err)
	source := filepath.Join(s.TempDir(), "busybox")
	s.must(os.WriteFile(source, program, 0o600))
	var archive bytes.Buffer
	s.must(images.Assemble(&archive, images.Spec{Name: "any.invalid/busybox:1", Files: []images.File{{Path: "/busybox", Source: source}}}))
	files := map[string][]byte{}
	for reader := tar.NewReader(&archive); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		s.must(err)
		files[path.Base(header.Name)], err = io.ReadAll(reader)
		s.must(err)
	}
	var index oci.Index
	s.must(json.Unmarshal(files[oci.ImageIndexFile], &index))
	manifest := index.Manifests[0]
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(path.Base(r.URL.Path), "sha256:")
		if strings.Contains(r.URL.Path, "/manifests/") {
			name = manifest.Digest.Encoded()
			w.Header().Set("Content-Type", manifest.MediaType)
			w.Header().Set("Docker-Content-Digest", manifest.Digest.String())
		}
		if content, found := files[name]; found {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		} else {
			http.NotFound(w, r)
		}
	})
}

// login is the one account of a server.
type login struct {
	user     string
	password atomic.Pointer[string]
}

func newLogin(user string) *login { return &login{user: user} }

func (l *login) accepts(header string) bool {
	return header == "Basic "+base64.StdEncoding.EncodeToString([]byte(l.user+":"+*l.password.Load()))
}

func (l *login) basic(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.accepts(r.Header.Get("Authorization")) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
}

// bearer trades the login for a token, as public registries do.
func (l *login) bearer(ownURL string, next http.Handler) http.Handler {
	token := rand.Text()
	issue := l.basic(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, `{"token": %q}`, token) }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			issue.ServeHTTP(w, r)
		case r.Header.Get("Authorization") == "Bearer "+token:
			next.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+ownURL+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

// connectProxy joins those who ask for one name to one server of the test, and notes all other requests.
type connectProxy struct {
	login    *login
	name, to string

	mu     sync.Mutex
	used   int
	strays []string
}

func (p *connectProxy) seen() (used int, strays []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used, slices.Clone(p.strays)
}

func (p *connectProxy) admit(r *http.Request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.Method != http.MethodConnect || r.Host != p.name || !p.login.accepts(r.Header.Get("Proxy-Authorization")) {
		p.strays = append(p.strays, r.Method+" "+r.RequestURI)
		return false
	}
	p.used++
	return true
}

func (p *connectProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !p.admit(r) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	server, err := new(net.Dialer).DialContext(r.Context(), "tcp", p.to)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer func() { _ = server.Close() }()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
