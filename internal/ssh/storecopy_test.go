package ssh

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestReadsTheCopyOfTheStore(t *testing.T) {
	h := newHost(t)
	h.start(t)
	file := filepath.Join(filepath.Dir(h.claim), "store.sealed")
	read := func() ([]byte, error) {
		conn, err := h.dialer(Options{}).Dial(t.Context(), target)
		testkit.Must(t, err)
		return conn.readStoreCopy(t.Context(), copyCommandFor(file, h.claim))
	}
	_, err := read()
	wantError(t, err, ErrUnclaimed)
	write(t, h.claim, "any\n")
	_, err = read()
	wantError(t, err, ErrNoCopy)

	// Longer than an SSH channel's window.
	content := strings.Repeat("\x00\r\n\xff"+markerCopy+" none\n", 200_000)
	write(t, file, content)
	got, err := read()
	testkit.Must(t, err)
	if string(got) != content {
		t.Errorf("%d bytes came, which are not the %d of the file", len(got), len(content))
	}
}
