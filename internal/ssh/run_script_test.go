package ssh

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// startScript runs a script on a host that has that claim, where sudo changes nothing.
func startScript(ctx context.Context, t *testing.T, claim string, script Script) (io.ReadCloser, error) {
	s := newServer(t).start(t)
	write(t, filepath.Join(s.bin, "sudo"), "#!/bin/sh\nshift\nexec \"$@\"\n")
	write(t, s.file("claim"), claim)
	conn, err := s.dialer(Options{}).Dial(ctx, target)
	testkit.Must(t, err)
	output, err := conn.runScript(ctx, script, scriptCommandFor(s.file("claim")))
	if err == nil {
		t.Cleanup(func() { _ = output.Close() })
	}
	return output, err
}

func TestScriptArgumentsStayText(t *testing.T) {
	args := []string{"it's", "$(echo ran) `echo ran`", "", "two\nlines", `\ %s * ! }`, "ünï"}
	output, err := startScript(t.Context(), t, "ours\n", Script{ClusterID: "ours", Text: `printf '%s|' "$@"`, Args: args})
	testkit.Must(t, err)
	text, err := io.ReadAll(output)
	if testkit.Must(t, err); string(text) != strings.Join(args, "|")+"|" {
		t.Errorf("the script got %q", text)
	}
}

func TestScriptFails(t *testing.T) {
	output, err := startScript(t.Context(), t, "", Script{Task: "look", Text: "echo part; echo no disk >&2; exit 3"})
	testkit.Must(t, err)
	text, err := io.ReadAll(output)
	if wantError(t, err, nil, "cannot look: no disk"); string(text) != "part\n" {
		t.Errorf("the output is %q", text)
	}
}

func TestScriptSparesAForeignHost(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "trace")
	_, err := startScript(t.Context(), t, "theirs\n", Script{ClusterID: "ours", Text: `touch "$1"`, Args: []string{trace}})
	wantError(t, err, ErrForeign)
	if _, err := os.Stat(trace); err == nil {
		t.Error("the script ran")
	}
}

func TestSilentScriptEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	output, err := startScript(ctx, t, "", Script{Text: "echo $$; exec sleep 600"})
	testkit.Must(t, err)
	line, err := bufio.NewReader(output).ReadString('\n')
	testkit.Must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	testkit.Must(t, err)
	testkit.Must(t, syscall.Kill(pid, 0))
	cancel()
	_, err = io.ReadAll(output)
	wantError(t, err, context.Canceled)
	testkit.Eventually(t, "the script has ended", func() bool { return syscall.Kill(pid, 0) != nil })
}
