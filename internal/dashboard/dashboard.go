// Package dashboard serves a read-only view of the store. It checks no credentials: whoever mounts it does.
//
// The page loads nothing from elsewhere, and shows all text as text. Its data is picked field by field, and has no
// arguments, files or logs of a service, and no output of a queue's command. The store is read only while somebody
// looks, and the view is built once per change, however many do. Nothing is called healthy unless a living leader
// has said so lately.
package dashboard

import (
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/cli/logging"
	"github.com/slipway-k8s/slipway/internal/store"
)

//go:embed page
var pageFiles embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// The times travel beside the view, in Unix milliseconds, so that a pass which finds nothing new costs only a 304.
const (
	nowHeader    = "Slipway-Now"
	passedHeader = "Slipway-Passed-At"
)

// contentTypes does not depend on the host's list, since a browser refuses a module of the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

type handler struct {
	source *source
	files  map[string]*document
}

// New returns the page and its data, at paths relative to where it is mounted.
func New(s *store.Store) http.Handler { return newHandler(newSource(s)) }

func newHandler(source *source) *handler {
	h := &handler{source: source, files: map[string]*document{}}
	entries, _ := fs.ReadDir(pageFiles, "page") // They are in the program.
	for _, entry := range entries {
		content, _ := pageFiles.ReadFile("page/" + entry.Name())
		h.files[strings.TrimSuffix(entry.Name(), "index.html")] = newDocument(contentTypes[path.Ext(entry.Name())], content)
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	switch name := strings.TrimPrefix(r.URL.Path, "/"); {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard is read-only; use ckecli to change the cluster", http.StatusMethodNotAllowed)
	case name == "api/view":
		h.serveView(w, r)
	case name == "api/node":
		h.serveNode(w, r)
	case h.files[name] != nil:
		h.files[name].serve(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (h *handler) serveView(w http.ResponseWriter, r *http.Request) {
	reading, ok := h.read(w, r)
	if !ok {
		return
	}
	now := h.source.now()
	w.Header().Set(nowHeader, milliseconds(now))
	if !reading.passedAt.IsZero() && !reading.passedAt.After(now) {
		w.Header().Set(passedHeader, milliseconds(reading.passedAt))
	}
	reading.document.serve(w, r)
}

func (h *handler) serveNode(w http.ResponseWriter, r *http.Request) {
	reading, ok := h.read(w, r)
	if !ok {
		return
	}
	address := r.URL.Query().Get("address")
	detail, found := reading.facts.nodeDetail(address)
	if !found {
		http.Error(w, fmt.Sprintf("the cluster has no node with the address %.60q", address), http.StatusNotFound)
		return
	}
	jsonDocument(detail).serve(w, r)
}

func (h *handler) read(w http.ResponseWriter, r *http.Request) (reading, bool) {
	reading, err := h.source.read(r.Context())
	if err != nil {
		http.Error(w, logging.HidePasswords(shown("cannot read the store: "+err.Error())), http.StatusServiceUnavailable)
	}
	return reading, err == nil
}

func milliseconds(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }
