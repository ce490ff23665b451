package command

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestArgumentsStayText(t *testing.T) {
	const odd = `$(id) "a"; *`
	result, err := Command{Argv: []string{"printf", " %s\n", odd}}.Run(t.Context())
	if err != nil || result.Stdout != odd {
		t.Errorf("%+v, %v", result, err)
	}
}

func TestAFailureKeepsTheEndOfBothStreams(t *testing.T) {
	result, err := Command{Argv: []string{"sh", "-c", "yes | head -c 100000; exec 1>&2; echo $0; exit 3", "a-password"}}.Run(t.Context())
	if err == nil || err.Error() != "sh: exit status 3" || len(result.Output) > keptOutput || strings.Contains(result.Stdout, "password") {
		t.Errorf("%d bytes, %v", len(result.Output), err)
	}
	if result, _ := (Command{Argv: []string{"sh", "-c", "echo why >&2"}}).Run(t.Context()); result.Output != "why" {
		t.Errorf("%+v", result)
	}
}

func TestTheLimitSaysSo(t *testing.T) {
	if _, err := (Command{Argv: []string{"sleep", "1000"}, Timeout: time.Millisecond}).Run(t.Context()); err == nil || !strings.Contains(err.Error(), "ended after 1ms") {
		t.Error(err)
	}
}

func TestChildrenEndToo(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, end := context.WithCancel(t.Context())
	defer end()
	go func() { _, _ = Command{Argv: []string{"sh", "-c", `sleep 1000 > "$0" & wait`, pipe}}.Run(ctx) }()
	// Opening waits for the child, and the pipe ends only when the child has.
	held, err := os.Open(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = held.Close() }()
	end()
	if err := held.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(held); err != nil {
		t.Errorf("the child lives on: %v", err)
	}
}

func TestOutputLosesSecretFlags(t *testing.T) {
	result, err := Command{Argv: []string{"echo", "--user=operator", "--password=hunter2", "--token", "swordfish"}}.Run(t.Context())
	if err != nil || result.Output != "--user=operator --password=(hidden) --token (hidden)" {
		t.Errorf("%+v, %v", result, err)
	}
}

func TestOutputLosesASecretThatItsLimitCuts(t *testing.T) {
	rest := strings.Repeat(".", keptOutput-len("wordfish"))
	result, err := Command{Argv: []string{"printf", "%s%s", "--token=swordfish", rest}}.Run(t.Context())
	if err != nil || result.Output != "(hidden)"+rest {
		t.Errorf("%.20s, %v", result.Output, err)
	}
}
