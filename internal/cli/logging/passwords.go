package logging

import (
	"io"
	"regexp"
)

var (
	// A password ends at the last @ of its word. Of JSON's escapes it takes only \u, so that a match stays within one line of one string.
	urlPassword = regexp.MustCompile(`(://[^\s"\\/:\[]*:)((?:[^\s"\\]|\\u)+)@`)
	// portAndPath tells registry:5000/image@digest from a password.
	portAndPath = regexp.MustCompile(`^[0-9]{1,5}/`)
)

// HidePasswords replaces the password of each URL in text. JSON stays JSON.
func HidePasswords(text string) string {
	return urlPassword.ReplaceAllStringFunc(text, func(match string) string {
		parts := urlPassword.FindStringSubmatch(match)
		if portAndPath.MatchString(parts[2]) {
			return match
		}
		return parts[1] + "(hidden)@"
	})
}

// discreetWriter relies on slog's handlers, which write a whole record at a time.
type discreetWriter struct{ io.Writer }

func (w discreetWriter) Write(record []byte) (int, error) {
	_, err := io.WriteString(w.Writer, HidePasswords(string(record)))
	return len(record), err
}
