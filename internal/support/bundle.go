package support

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/version"
)

const (
	// Format is the version of a bundle's layout.
	Format = 1
	// maxContent bounds all files together, before compression.
	maxContent = 512 << 20
	// maxPart bounds what one command on a host adds.
	maxPart = 2 << 20
)

// Manifest is a bundle's first file.
type Manifest struct {
	Format   int       `json:"format"`
	Created  time.Time `json:"created"`
	Version  string    `json:"slipway_version"`
	Platform string    `json:"platform"`
	Go       string    `json:"go_version"`
}

// A Gap is something that a bundle lacks.
type Gap struct{ What, Why string }

// Bundle writes a tar.gz with one folder. Goroutines may add to it together. A failure to write is kept for Close.
type Bundle struct {
	scrubber *redact.Scrubber
	// printable takes out what could steer the terminal of whoever reads a file.
	printable func(string) string
	created   time.Time

	mu      sync.Mutex
	zip     *gzip.Writer
	archive *tar.Writer
	room    int
	gaps    []Gap
	err     error
}

// Name is that of the folder in a bundle made at that time.
func Name(created time.Time) string {
	return "slipway-support-" + created.UTC().Format("20060102T150405Z")
}

// NewBundle begins a bundle. The scrubber must know all its secrets before anything is added.
func NewBundle(w io.Writer, scrubber *redact.Scrubber, printable func(string) string, now time.Time) *Bundle {
	b := &Bundle{scrubber: scrubber, printable: printable, created: now.UTC().Truncate(time.Second), zip: gzip.NewWriter(w), room: maxContent}
	b.archive = tar.NewWriter(b.zip)
	manifest, _ := json.MarshalIndent(Manifest{Format, b.created, version.Version, runtime.GOOS + "/" + runtime.GOARCH, runtime.Version()}, "", "  ")
	b.write("manifest.json", string(manifest)+"\n")
	return b
}

// AddText adds a file.
func (b *Bundle) AddText(path, text string) { b.add(path, b.clean(text)) }

// plainKeys end like secrets' names, but hold the names of labels, taints and credentials.
var plainKeys = []string{"credential", "topology_key", "spare_node_taint_key"}

// AddJSON adds a value as a file.
func AddJSON[T any](b *Bundle, path string, value T) {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		b.Miss(path, err)
		return
	}
	b.add(path, b.cleanJSON(string(text))+"\n")
}

func (b *Bundle) cleanJSON(text string) string {
	return b.printable(redact.ScrubJSON(text, b.clean, plainKeys...))
}

// clean scrubs on both sides of printable, which can break a secret up or put one together.
func (b *Bundle) clean(text string) string {
	text = b.scrubber.Scrub(text)
	if shown := b.printable(text); shown != text {
		return b.scrubber.Scrub(shown)
	}
	return text
}

// Miss notes that something could not be collected, unless err is nil.
func (b *Bundle) Miss(what string, err error) {
	if err == nil {
		return
	}
	gap := Gap{b.clean(what), strings.Join(strings.Fields(b.clean(err.Error())), " ")}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gaps = append(b.gaps, gap)
}

var errFull = fmt.Errorf("the bundle has reached its limit of %d MiB; ask for fewer nodes or lines", maxContent>>20)

func (b *Bundle) add(path, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(text) > b.room {
		b.gaps = append(b.gaps, Gap{path, errFull.Error()})
		return
	}
	b.room -= len(text)
	b.write(path, text)
}

func (b *Bundle) write(path, text string) {
	if b.err == nil {
		b.err = b.archive.WriteHeader(&tar.Header{Name: Name(b.created) + "/" + path, Mode: 0o600, Size: int64(len(text)), ModTime: b.created})
	}
	if b.err == nil {
		_, b.err = io.WriteString(b.archive, text)
	}
}

// Close ends the bundle with the list of its gaps, and returns them.
func (b *Bundle) Close() ([]Gap, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	slices.SortStableFunc(b.gaps, func(x, y Gap) int { return strings.Compare(x.What, y.What) })
	var list strings.Builder
	for _, gap := range b.gaps {
		list.WriteString(gap.What + ": " + gap.Why + "\n")
	}
	if b.write("missing.txt", list.String()); b.err != nil {
		return b.gaps, b.err
	}
	return b.gaps, errors.Join(b.archive.Close(), b.zip.Close())
}
