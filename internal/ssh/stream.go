package ssh

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	gossh "golang.org/x/crypto/ssh"
)

// A Stream is the agent's stdin and stdout. One goroutine may read while another writes.
type Stream struct {
	conn   *Conn
	stdin  io.Writer
	stdout *bufio.Reader
	stderr tail
	// exited is closed once exit is set and stderr is complete.
	exited chan struct{}
	exit   error
}

func (c *Conn) run(command string) (*Stream, error) {
	refused := func(err error) error {
		return cmp.Or(c.wire.cause(), fmt.Errorf("sshd does not let user %q run a command (%w): check its MaxSessions and its log", c.user, withoutAddresses(err)))
	}
	session, err := c.client.NewSession()
	if err != nil {
		return nil, refused(err)
	}
	s := &Stream{conn: c, exited: make(chan struct{})}
	session.Stderr = &s.stderr
	if s.stdin, err = session.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := session.StdoutPipe()
	if err != nil {
		return nil, err
	}
	s.stdout = bufio.NewReader(stdout)
	if err := session.Start(command); err != nil {
		return nil, refused(err)
	}
	c.workers.Go(func() {
		s.exit = session.Wait()
		close(s.exited)
	})
	return s, nil
}

func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.stdout.Read(p)
	if err != nil {
		// A reader closes the stream when it ends, which would lose the agent's last words.
		select {
		case <-s.exited:
		case <-time.After(time.Second):
		}
	}
	return n, err
}

func (s *Stream) Write(p []byte) (int, error) { return s.stdin.Write(p) }

// Close closes the connection, which ends the agent.
func (s *Stream) Close() error { return s.conn.Close() }

// Err says why the stream broke, if the network or the agent's exit tells. Call it after Close.
func (s *Stream) Err() error {
	<-s.exited
	var failed *gossh.ExitError
	if errors.As(s.exit, &failed) {
		return fmt.Errorf("cke-node ended with status %d: %s", failed.ExitStatus(), cmp.Or(lastLine(s.stderr.String()), "it gave no reason"))
	}
	if cause := s.conn.wire.cause(); !errors.Is(cause, net.ErrClosed) {
		return cause
	}
	return nil
}

// hasStatus reports whether the command, which must have exited, ended by itself.
func (s *Stream) hasStatus() bool {
	return s.exit == nil || errors.As(s.exit, new(*gossh.ExitError))
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const limit = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-limit):]
	return len(p), nil
}

// ReadFrom spares each connection the 32 KiB that io.Copy would hold for a stderr that is nearly always silent.
func (t *tail) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{t}, r, make([]byte, 256))
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}
