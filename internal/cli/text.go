package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/slipway-k8s/slipway/internal/cli/logging"
)

var colourCode = regexp.MustCompile("\x1b\\[[0-9;]*m")

func steersTerminal(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

// printable drops what could move the cursor, retitle the window or reorder the text, and hides passwords in URLs.
func printable(text string) string {
	return logging.HidePasswords(strings.Map(func(r rune) rune {
		if steersTerminal(r) {
			return -1
		}
		return r
	}, colourCode.ReplaceAllString(text, "")))
}

var lineJoiner = strings.NewReplacer("\n", " ", "\t", " ")

// oneLine is printable text that cannot pass for a line or a column of its own.
func oneLine(text string) string { return strings.TrimSpace(lineJoiner.Replace(printable(text))) }

// writeJSON hides passwords in URLs. An empty indent gives one line.
func writeJSON[T any](w io.Writer, value T, indent string) error {
	text, err := encodeJSON(value, indent)
	if err == nil {
		_, err = io.WriteString(w, logging.HidePasswords(text))
	}
	return err
}

// encodeJSON also escapes the control characters that JSON allows raw.
func encodeJSON[T any](value T, indent string) (string, error) {
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	for _, r := range encoded.String() {
		if steersTerminal(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String(), nil
}

// page is text for people, built in memory so that one write reports any failure.
type page struct{ bytes.Buffer }

// linef adds one line, indented by depth steps.
func (p *page) linef(depth int, format string, args ...any) {
	p.WriteString(strings.Repeat("  ", depth) + oneLine(fmt.Sprintf(format, args...)) + "\n")
}

// quote adds lines of a diff or a log, keeping their layout.
func (p *page) quote(depth int, text string) {
	for line := range strings.Lines(printable(text)) {
		p.WriteString(strings.Repeat("  ", depth) + "| " + strings.TrimSuffix(line, "\n") + "\n")
	}
}

func (p *page) blank() { p.WriteByte('\n') }

// table adds aligned rows. The first is the heading.
func (p *page) table(rows [][]string) {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(w, oneLine(cell)+"\t") // A Builder never fails.
		}
		_, _ = io.WriteString(w, "\n")
	}
	_ = w.Flush()
	for line := range strings.Lines(aligned.String()) {
		p.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

func (p *page) writeTo(w io.Writer) error {
	_, err := p.WriteTo(w)
	return err
}

// count is "1 node" or "2 nodes".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
