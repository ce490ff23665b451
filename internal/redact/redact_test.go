package redact

import "testing"

func TestHide(t *testing.T) {
	secrets := []string{"hunter2", "hunter2-and-more", `a "b"<c/d`, "first line\n  second line\n}\n", "false", ""}
	for text, want := range map[string]string{
		"got hunter2, then hunter2":            "got (hidden), then (hidden)",
		"got hunter2-and-more":                 "got (hidden)",
		"got aHVudGVyMg==":                     "got (hidden)",
		`got "a \"b\"<c/d"`:                    `got "(hidden)"`,
		`{"got": "a \"b\"\u003cc/d"}`:          `{"got": "(hidden)"}`,
		"?p=a+%22b%22%3Cc%2Fd":                 "?p=(hidden)",
		"/a%20%22b%22%3Cc%2Fd":                 "/(hidden)",
		"cannot parse second line in {}":       "cannot parse (hidden) in {}",
		`got "first line\n  second line\n}\n"`: `got "(hidden)"`,
		"ready is false":                       "ready is false",
	} {
		if got := Hide(text, secrets...); got != want {
			t.Errorf("%s became %s, not %s", text, got, want)
		}
	}
}

func TestHideFindsAnEncodedLine(t *testing.T) {
	for _, text := range []string{`p@ss\"word`, "p%40ss%22word", "cEBzcyJ3b3Jk"} {
		if got := Hide(text, "p@ss\"word\r\n"); got != Mark {
			t.Errorf("%s became %s", text, got)
		}
	}
}
