package ssh

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

var target = Target{Address: "127.0.0.1", User: "ops"}

// server is an SSH server on loopback that runs commands in a real shell. Tests set its fields before start.
type server struct {
	hostKeys   []gossh.Signer
	authorized gossh.PublicKey
	// login is the login shell with the arguments that go before the command.
	login []string
	// bin comes first in the PATH of commands.
	bin string

	home   string
	port   int
	logins atomic.Int32
	// keepalives counts the requests that belong to no channel.
	keepalives atomic.Int32
	// mute makes the server's packets vanish.
	mute atomic.Bool
}

// newServer also gives the test a home folder of its own, with a key that the server accepts.
func newServer(t *testing.T) *server {
	s := &server{hostKeys: []gossh.Signer{signerOf(t, newKey(t))}, login: []string{"sh", "-c"}, bin: t.TempDir(), home: t.TempDir()}
	t.Setenv("HOME", s.home)
	t.Setenv("SSH_AUTH_SOCK", "")
	key := newKey(t)
	s.authorized = signerOf(t, key).PublicKey()
	writeKey(t, s.file("id_ed25519"), key, "")
	return s
}

func (s *server) file(name string) string { return filepath.Join(s.home, ".ssh", name) }

func (s *server) dialer(options Options) *Dialer {
	options.Settings.Port = s.port
	return NewDialer(options)
}

func (s *server) start(t *testing.T) *server {
	config := &gossh.ServerConfig{
		AuthLogCallback:   func(gossh.ConnMetadata, string, error) { s.logins.Add(1) },
		PublicKeyCallback: admit(s.authorized),
	}
	for _, key := range s.hostKeys {
		config.AddHostKey(key)
	}
	s.port = listen(t, "tcp", "127.0.0.1:0", func(conn net.Conn) {
		_, channels, requests, err := gossh.NewServerConn(mutable{conn, &s.mute}, config)
		if err != nil {
			return
		}
		go func() {
			for request := range requests {
				s.keepalives.Add(1)
				_ = request.Reply(false, nil)
			}
		}()
		for c := range channels {
			s.session(c)
		}
	}).(*net.TCPAddr).Port
	return s
}

func admit(authorized gossh.PublicKey) func(gossh.ConnMetadata, gossh.PublicKey) (*gossh.Permissions, error) {
	return func(_ gossh.ConnMetadata, key gossh.PublicKey) (*gossh.Permissions, error) {
		if !sameKey(key, authorized) {
			return nil, errors.New("not authorized")
		}
		return nil, nil
	}
}

func (s *server) session(c gossh.NewChannel) {
	channel, requests, err := c.Accept()
	if err != nil {
		return
	}
	defer func() { _ = channel.Close() }()
	request, ok := <-requests
	var payload struct{ Command string }
	if !ok || gossh.Unmarshal(request.Payload, &payload) != nil {
		return
	}
	_ = request.Reply(true, nil)
	cmd := exec.Command(s.login[0], append(s.login[1:], payload.Command)...)
	cmd.Env = append(os.Environ(), "PATH="+s.bin+":"+os.Getenv("PATH"))
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	stdin, _ := cmd.StdinPipe()
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	_ = cmd.Run()
	_, _ = channel.SendRequest("exit-status", false, gossh.Marshal(struct{ Status uint32 }{uint32(cmd.ProcessState.ExitCode())}))
}

type mutable struct {
	net.Conn
	mute *atomic.Bool
}

func (m mutable) Write(p []byte) (int, error) {
	if m.mute.Load() {
		return len(p), nil
	}
	return m.Conn.Write(p)
}

// listen serves until the test ends, and then waits for the clients to have hung up.
func listen(t *testing.T, network, address string, serve func(net.Conn)) net.Addr {
	listener, err := net.Listen(network, address)
	testkit.Must(t, err)
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			workers.Go(func() {
				serve(conn)
				_ = conn.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		workers.Wait()
	})
	return listener.Addr()
}

// pin is a Pins for one host.
type pin struct {
	key string
	// rival is pinned by somebody else just before our try.
	rival string
}

func (p *pin) HostKey(context.Context, string) (string, error) { return p.key, nil }

func (p *pin) PinHostKey(_ context.Context, _, key string) (string, error) {
	for _, candidate := range []string{p.rival, key} {
		if p.key == "" {
			p.key = candidate
		}
	}
	return p.key, nil
}

func keyFiles(paths ...string) Options { return Options{Settings: slipway.SSH{KeyFiles: paths}} }

func login(t *testing.T, d *Dialer) error {
	conn, err := d.Dial(t.Context(), target)
	if err != nil {
		return err
	}
	return conn.Close()
}

func newKey(t *testing.T) ed25519.PrivateKey {
	_, key, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	return key
}

func signerOf(t *testing.T, key any) gossh.Signer {
	signer, err := gossh.NewSignerFromKey(key)
	testkit.Must(t, err)
	return signer
}

func writeKey(t *testing.T, path string, key ed25519.PrivateKey, passphrase string) {
	block, err := gossh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = gossh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	testkit.Must(t, err)
	write(t, path, string(pem.EncodeToMemory(block)))
}

func write(t *testing.T, path, content string) {
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(t, os.WriteFile(path, []byte(content), 0o700))
}

// wantError checks the phrases in err, and its kind unless that is nil.
func wantError(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got error %v, want one of kind %v that says %q", err, kind, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not say %q", err, phrase)
		}
	}
}
