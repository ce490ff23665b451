package ssh

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/slipway-k8s/slipway/internal/artifact"
)

// Launch says which agent to start, and for whom.
type Launch struct {
	// ClusterID is the caller's. If it is empty, every claimed host is foreign.
	ClusterID string
	// Program finds cke-node for an architecture, as artifact.NodeAgent does.
	Program func(arch string) (artifact.File, error)
}

// maxNoise bounds what a login may print before the script speaks.
const maxNoise = 1 << 20

var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}

// StartAgent runs `cke-node agent` as root, installing it first if the host lacks it. The stream outlives
// ctx and takes over the connection, which is closed with it, or at once if there is an error.
func (c *Conn) StartAgent(ctx context.Context, launch Launch) (*Stream, error) {
	return c.startAgent(ctx, launch, launchCommand)
}

func (c *Conn) startAgent(ctx context.Context, launch Launch, command string) (*Stream, error) {
	guard := c.guard(ctx)
	defer guard.release()
	stream, err := c.runGuarded(guard, command)
	if err == nil {
		err = (&launcher{stream: stream, guard: guard, task: "start cke-node"}).launch(launch)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return stream, nil
}

func (c *Conn) runGuarded(guard *guard, command string) (*Stream, error) {
	guard.expect(c.timeouts.session, fmt.Errorf(
		"logged in, but a command did not start within %s: check the shell start-up files of user %q, sudo, and the machine's load", c.timeouts.session, c.user))
	return c.run(command)
}

// A launcher is the client's side of the talk with the script.
type launcher struct {
	stream *Stream
	guard  *guard
	// task is what the script is for, to follow "cannot".
	task string
}

func (l *launcher) launch(launch Launch) error {
	words, err := l.await(markerHost)
	if err != nil {
		return err
	}
	machine, clusterID, _ := strings.Cut(words, " ")
	if clusterID != "" && clusterID != launch.ClusterID {
		return ErrForeign
	}
	arch, ok := architectures[machine]
	if !ok {
		return fmt.Errorf("the machine's architecture is %q, and only x86_64 and aarch64 are supported", lastLine(machine))
	}
	program, err := launch.Program(arch)
	if err != nil {
		return err
	}

	l.progress()
	if _, err := fmt.Fprintf(l.stream, "%s %d\n", program.Digest, program.Size); err != nil {
		return l.ended("")
	}
	line, err := l.stream.stdout.ReadSlice('\n')
	switch answer := strings.TrimSpace(string(line)); {
	case answer == markerReady:
		return nil
	case answer == markerSend:
	case err != nil && !errors.Is(err, bufio.ErrBufferFull):
		return l.ended(answer)
	default:
		return fmt.Errorf("something else writes to the SSH session (%q): check the shell start-up files of user %q", lastLine(answer), l.stream.conn.user)
	}
	if err := l.send(program); err != nil {
		return err
	}
	_, err = l.await(markerReady)
	return err
}

// await skips lines until one begins with marker, and returns the rest of that.
func (l *launcher) await(marker string) (string, error) {
	var last string
	for skipped := 0; skipped < maxNoise; {
		data, err := l.stream.stdout.ReadSlice('\n')
		line := strings.TrimSpace(string(data))
		if word, rest, _ := strings.Cut(line, " "); word == marker && err == nil {
			return rest, nil
		}
		if line != "" {
			last = line
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", l.ended(last)
		}
		skipped += len(data)
	}
	return "", fmt.Errorf("the login printed more than %d MiB: quieten the shell start-up files of user %q", maxNoise>>20, l.stream.conn.user)
}

func (l *launcher) send(program artifact.File) error {
	file, err := os.Open(program.Path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	chunk := make([]byte, 32<<10)
	for left := program.Size; left > 0; {
		n, err := io.ReadFull(file, chunk[:min(left, int64(len(chunk)))])
		if err != nil {
			return fmt.Errorf("read %s: %w", program.Path, err)
		}
		if _, err := l.stream.Write(chunk[:n]); err != nil {
			return l.ended("")
		}
		left -= int64(n)
		l.progress()
	}
	return nil
}

func (l *launcher) progress() {
	limit := l.stream.conn.timeouts.stall
	l.guard.expect(limit, fmt.Errorf("installing cke-node made no progress for %s: check the network and the machine's disk", limit))
}

// ended explains why the script stopped. printed is the last that it, or the login, wrote to stdout.
func (l *launcher) ended(printed string) error {
	s := l.stream
	<-s.exited
	stderr, user := s.stderr.String(), s.conn.user
	says := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(stderr, phrase) {
				return true
			}
		}
		return false
	}
	allow := fmt.Sprintf("add the line `%s ALL=(ALL) NOPASSWD: ALL` to /etc/sudoers.d/slipway", user)
	switch {
	case says("must have a tty"):
		return errorOf(ErrRefused, "sudo wants a terminal: add the line `Defaults:%s !requiretty` to /etc/sudoers.d/slipway", user)
	case says("a password is required", "interactive authentication is required"):
		return errorOf(ErrRefused, "sudo wants a password: %s", allow)
	case says("not in the sudoers", "not allowed to", "may not run sudo", "I'm afraid I can't do that"):
		return errorOf(ErrRefused, "sudo does not let user %q run commands as root: %s", user, allow)
	case says("sudo: not found"):
		return errorOf(ErrRefused, "sudo is not installed: log in as root, or install it and %s", allow)
	case says("No space left on device", "Disk quota exceeded"):
		return fmt.Errorf("cannot install cke-node, as the disk is full: free some space for %s", agentDir)
	case says("Read-only file system"):
		return fmt.Errorf("cannot install cke-node on a read-only file system: make %s writable", agentDir)
	}
	if cause := s.conn.wire.cause(); cause != nil && !s.hasStatus() {
		return cause
	}
	if said := lastLine(printed + "\n" + stderr); said != "" {
		return fmt.Errorf("cannot %s as user %q: %s", l.task, user, said)
	}
	return fmt.Errorf("cannot %s, as the command ended without a word: check the login shell of user %q, and sshd's ForceCommand", l.task, user)
}
