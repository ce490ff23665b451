package logging

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestHidePasswords(t *testing.T) {
	for text, want := range map[string]string{
		"get https://ops:secret@host/path: refused": "get https://ops:(hidden)@host/path: refused",
		"http://ops:a@b:c/d@host":                   "http://ops:(hidden)@host",
		"http://:1234@host and http://b:c@host":     "http://:(hidden)@host and http://b:(hidden)@host",
		`{"a":"http://ops:x\u0026y@host"}`:          `{"a":"http://ops:(hidden)@host"}`,
	} {
		if got := HidePasswords(text); got != want {
			t.Errorf("%s became %s, not %s", text, got, want)
		}
	}
	for _, text := range []string{
		"https://host:6443 as ops@host",
		"ssh://ops@host:22",
		"docker://registry:5000/image@sha256:00",
		"docker://[::1]:5000/image@sha256:00",
		`["https://host:6443","ops@host","https://host:6443\nops@host"]`,
	} {
		if got := HidePasswords(text); got != text {
			t.Errorf("%s has no password, but became %s", text, got)
		}
	}
}

func TestJSONHasCKEsFields(t *testing.T) {
	var out bytes.Buffer
	log, err := (&Flags{Level: "warning", Format: "json"}).New(&out, "cke")
	if err != nil {
		t.Fatal(err)
	}
	log.Info("below the level")
	log.Warn("get https://ops:secret@host")
	var line struct {
		Topic, Severity, Message, Utsname string
		LoggedAt                          time.Time `json:"logged_at"`
	}
	if err := json.Unmarshal(out.Bytes(), &line); err != nil {
		t.Fatalf("%v: %s", err, &out)
	}
	if line.Topic != "cke" || line.Severity != "warning" || line.Message != "get https://ops:(hidden)@host" || line.Utsname == "" || line.LoggedAt.IsZero() {
		t.Errorf("the log is %s", &out)
	}
}

func TestUnknownFormat(t *testing.T) {
	if _, err := (&Flags{Level: "info", Format: "xml"}).New(nil, "cke"); err == nil || !strings.Contains(err.Error(), "--logformat") {
		t.Errorf("the error is %v", err)
	}
}
