package dashboard

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/slipway-k8s/slipway/internal/cli/logging"
)

// document is an answer that is encoded and compressed once for all who ask.
type document struct {
	contentType, tag string
	plain            []byte
	packed           func() []byte
}

func newDocument(contentType string, content []byte) *document {
	digest := sha256.Sum256(content)
	return &document{
		// The tag is weak since it stands for both encodings.
		contentType: contentType, tag: fmt.Sprintf(`W/"%x"`, digest[:16]), plain: content,
		packed: sync.OnceValue(func() []byte {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, _ = w.Write(content) // A bytes.Buffer takes all.
			_ = w.Close()
			return packed.Bytes()
		}),
	}
}

func jsonDocument[T view | nodeDetail](value T) *document {
	content, _ := json.Marshal(value) // Only a time can fail, and these were all read from JSON or a certificate.
	return newDocument("application/json", []byte(logging.HidePasswords(string(content))))
}

func (d *document) serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("ETag", d.tag)
	header.Add("Vary", "Accept-Encoding")
	if strings.Contains(r.Header.Get("If-None-Match"), strings.TrimPrefix(d.tag, "W/")) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	body := d.plain
	if acceptsGzip(r) {
		body = d.packed()
		header.Set("Content-Encoding", "gzip")
	}
	header.Set("Content-Type", d.contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	if r.Method != http.MethodHead {
		_, _ = w.Write(body) // The viewer may have left.
	}
}

func acceptsGzip(r *http.Request) bool {
	for offer := range strings.SplitSeq(strings.ToLower(r.Header.Get("Accept-Encoding")), ",") {
		if coding, weight, weighted := strings.Cut(strings.ReplaceAll(offer, " ", ""), ";q="); coding == "gzip" {
			q, _ := strconv.ParseFloat(weight, 64)
			return !weighted || q > 0
		}
	}
	return false
}
