package remote

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway/internal/version"
)

const (
	// maxNoise is how much a login may print before the greeting.
	maxNoise = 1 << 20
	// sshGrace is how long ssh has to end by itself.
	sshGrace      = 5 * time.Second
	exitSSHFailed = 255
)

// Command is what to run on a Host.
type Command struct {
	Args []string
	// Env is added to the environment there.
	Env []string
	// From is this machine's name.
	From           string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Side serves the other end of the command's Caller, until that ends.
	Side func(io.ReadWriter)
}

// Run runs a command and returns its exit code. The end of ctx interrupts the command, and Run waits for it.
func (h Host) Run(ctx context.Context, c Command) (int, error) {
	if _, err := exec.LookPath("ssh"); err != nil {
		return 0, fmt.Errorf("--host needs OpenSSH's client: %w", err)
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	// ssh stays in the terminal's process group, to ask its questions, but must outlive a Ctrl-C to pass it on.
	ssh := exec.CommandContext(life, "/bin/sh", append([]string{"-c", `trap "" INT; exec ssh "$@"`, "ssh"}, h.sshArguments()...)...)
	ssh.Stderr, ssh.WaitDelay = c.Stderr, sshGrace
	ssh.Cancel = func() error { return ssh.Process.Signal(syscall.SIGTERM) }
	toHost, err := ssh.StdinPipe()
	if err != nil {
		return 0, err
	}
	fromHost, err := ssh.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := ssh.Start(); err != nil {
		return 0, err
	}
	hangUp := func() {
		_ = toHost.Close()
		defer time.AfterFunc(sshGrace, end).Stop()
		_ = ssh.Wait() // ProcessState has the outcome.
	}

	// A master connection of ssh's may hold the pipe open, so an interruption closes it too.
	keepWaiting := context.AfterFunc(ctx, func() { end(); _ = fromHost.Close() })
	buffered := bufio.NewReader(fromHost)
	theirs, greeted := readGreeting(buffered)
	if !keepWaiting() || !greeted || theirs != version.Version {
		hangUp()
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if greeted {
			return 0, fmt.Errorf("%s has ckecli %q, and this is %q; --host needs the same version at both ends, so nothing was run", h.name, theirs, version.Version)
		}
		return 0, h.explainSilence(ssh.ProcessState.ExitCode())
	}
	defer hangUp()
	session, err := yamux.Client(pipes{buffered, bothEnds{toHost, fromHost}}, muxConfig())
	if err != nil {
		return 0, err
	}
	code, err := c.converse(ctx, session)
	if errors.Is(err, errLost) {
		err = fmt.Errorf("%s: %w", h.name, err)
	}
	return code, err
}

// bothEnds also closes the pipe that yamux reads, since closing a session waits for that read.
type bothEnds struct {
	io.WriteCloser
	other io.Closer
}

func (b bothEnds) Close() error { return errors.Join(b.WriteCloser.Close(), b.other.Close()) }

// readGreeting skips what the login prints.
func readGreeting(r *bufio.Reader) (theirVersion string, ok bool) {
	for noise := 0; noise < maxNoise; {
		line, err := r.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			break
		}
		if _, rest, found := strings.Cut(string(line), greeting); found {
			return strings.TrimSpace(rest), true
		}
		noise += len(line)
	}
	return "", false
}

func (h Host) explainSilence(code int) error {
	switch {
	case code == exitSSHFailed:
		return fmt.Errorf("ssh could not log in to %s; make plain `ssh` work first", h.name)
	case code == exitNotInstalled:
		return fmt.Errorf("%s lacks ckecli or sudo; install Slipway %s there", h.name, version.Version)
	case h.withoutSudo:
		return fmt.Errorf("ckecli did not start on %s; check that it has version %s", h.name, version.Version)
	}
	return fmt.Errorf("ckecli did not start on %s; check that it has version %s, and that the login is root or may use sudo without a password "+
		"(if the store belongs to the login, add ?sudo=false to the URL)", h.name, version.Version)
}

var errLost = errors.New("the connection was lost, which interrupts the command; it may have done a part of its work")

func (c Command) converse(ctx context.Context, session *yamux.Session) (code int, err error) {
	var work errgroup.Group
	defer func() {
		_ = session.Close()
		_ = work.Wait() // The side channel has files to discard.
	}()
	var streams [streamCount]net.Conn
	for i := range streams {
		if streams[i], err = session.Open(); err != nil {
			return 0, errLost
		}
	}
	screen := findScreen(c)
	defer screen.restore()
	control := gob.NewEncoder(streams[controlStream])
	if control.Encode(start{Args: c.Args, Env: c.Env, From: c.From, Terminal: screen.streams, Raw: screen.raw(), Size: screen.size()}) != nil {
		return 0, errLost
	}
	work.Go(func() error { c.Side(streams[sideStream]); return nil })
	work.Go(func() error { return sendEvents(ctx, session, control, screen) })
	inputFailure := make(chan error, 1)
	go func() { // Nothing can end a read of stdin, so nobody waits for it.
		if !screen.background {
			input := &watchedReader{Reader: c.Stdin}
			if _, _ = io.Copy(streams[stdinStream], input); input.failure != nil {
				inputFailure <- input.failure
				_ = session.Close() // A clean end would pass a part of the input for the whole.
			}
		}
		_ = streams[stdinStream].Close()
	}()

	var output errgroup.Group
	for i, w := range map[int]io.Writer{stdoutStream: c.Stdout, stderrStream: c.Stderr, screenStream: screen.output} {
		output.Go(func() error {
			_, err := io.Copy(w, streams[i])
			if err != nil {
				_ = session.Close()
			}
			return err
		})
	}
	lost := gob.NewDecoder(streams[controlStream]).Decode(&code) != nil
	failure, unwritten := errors.AsType[*os.PathError](output.Wait())
	switch {
	case unwritten:
		return 0, failure
	case lost && len(inputFailure) > 0:
		return 0, <-inputFailure
	case lost:
		return 0, errLost
	}
	return code, nil
}

// watchedReader tells a failure to read from a failure to write.
type watchedReader struct {
	io.Reader
	failure error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	// nohup leaves a stdin that cannot be read at all.
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EBADF) {
		r.failure = err
	}
	return n, err
}
