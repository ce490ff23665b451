// Package command runs the operator's commands on the controller's host: without a shell or standard
// input, with bounded output, and within a time limit that ends the whole process group.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/service"
)

// keptOutput is how much of the end of its output a Result holds.
const keptOutput = 2048

// Command is a program with its arguments. A zero Timeout is no limit.
type Command struct {
	Argv    []string
	Timeout time.Duration
}

// Result is what a command printed, without white space around it.
type Result struct {
	Stdout string
	// Output holds both streams, less the values of flags that look secret, so that it may be recorded.
	Output string
}

// Run fails unless the command exits with 0 in time. The error leaves the arguments out, since they may hold a password.
func (c Command) Run(ctx context.Context) (Result, error) {
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("it was ended after %s", c.Timeout))
		defer cancel()
	}
	var stdout, both tail
	cmd := exec.CommandContext(ctx, c.Argv[0], c.Argv[1:]...)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&stdout, &both), &both
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A command may end well and leave a child behind that holds its streams.
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	var secrets []string
	for _, value := range service.SecretArgs(c.Argv) {
		secrets = append(secrets, value)
	}
	result := Result{Stdout: stdout.String(), Output: both.without(secrets)}
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return result, nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	return result, fmt.Errorf("%s: %w", c.Argv[0], err)
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.cut = t.cut || len(t.text) > keptOutput
	t.text = t.text[max(len(t.text)-keptOutput, 0):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(string(bytes.TrimSpace(t.text)), "")
}

// without is for when nothing more is written.
func (t *tail) without(secrets []string) string {
	if t.cut {
		return redact.HideTail(t.String(), secrets...)
	}
	return redact.Hide(t.String(), secrets...)
}
