package ssh

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// host is a server with a root folder of its own, and an agent that echoes.
type host struct {
	*server
	dir, claim string
	launch     Launch
	program    artifact.File
}

func newHost(t *testing.T) *host {
	root := t.TempDir()
	h := &host{server: newServer(t), dir: filepath.Join(root, "opt/agent"), claim: filepath.Join(root, "cluster-id")}
	h.setProgram(t, `test "$1" = agent && exec cat`)
	h.launch = Launch{ClusterID: "ours", Program: func(string) (artifact.File, error) { return h.program, nil }}
	h.command(t, "id", "echo 0")
	return h
}

func (h *host) setProgram(t *testing.T, script string) {
	// Longer than an SSH channel's window.
	content := "#!/bin/sh\n" + script + "\n" + strings.Repeat("# padding\n", 300_000)
	h.program = artifact.File{Path: filepath.Join(h.home, "cke-node"), Digest: fmt.Sprintf("%x", sha256.Sum256([]byte(content))), Size: int64(len(content))}
	write(t, h.program.Path, content)
}

func (h *host) command(t *testing.T, name, script string) {
	write(t, filepath.Join(h.bin, name), "#!/bin/sh\n"+script+"\n")
}

func (h *host) open(t *testing.T, adjust func(*timeouts)) (*Stream, error) {
	if h.port == 0 {
		h.start(t)
	}
	d := h.dialer(Options{})
	if adjust != nil {
		adjust(&d.timeouts)
	}
	conn, err := d.Dial(t.Context(), target)
	testkit.Must(t, err)
	return conn.startAgent(t.Context(), h.launch, commandFor(h.dir, h.claim))
}

// echo starts the agent and checks that it gets exactly what is sent.
func (h *host) echo(t *testing.T) error {
	stream, err := h.open(t, nil)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	const message = "\x00ping\n\xff"
	_, err = io.WriteString(stream, message)
	testkit.Must(t, err)
	got := make([]byte, len(message))
	if _, err := io.ReadFull(stream, got); err != nil || string(got) != message {
		t.Fatalf("the agent echoed %q, %v", got, err)
	}
	return nil
}

func (h *host) wantFiles(t *testing.T, want string) {
	t.Helper()
	entries, _ := os.ReadDir(h.dir)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the agent's folder holds %q, want %q", got, want)
	}
}

func TestLoginShells(t *testing.T) {
	if strings.ContainsAny(launchCommand, "\\\n!") || strings.Count(launchCommand, "'") != 4 {
		t.Errorf("not every shell reads this alike: %s", launchCommand)
	}
	for _, shell := range []string{"sh", "bash", "fish", "tcsh"} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(shell, "is not installed")
			}
			h := newHost(t)
			h.login = []string{"sh", "-c", `echo Welcome; echo oops >&2; printf unfinished; umask 077; exec "$0" -c "$1"`, shell}
			testkit.Must(t, h.echo(t))
			h.wantFiles(t, h.program.Digest)
		})
	}
}

func TestAgentIsSentOnlyWhenNeeded(t *testing.T) {
	h := newHost(t)
	testkit.Must(t, h.echo(t))
	path := h.program.Path
	h.program.Path += ".absent"
	testkit.Must(t, h.echo(t))

	h.program.Path = path
	write(t, filepath.Join(h.dir, h.program.Digest), "#!/bin/sh\necho damaged")
	testkit.Must(t, h.echo(t))
	h.wantFiles(t, h.program.Digest)
}

func TestForeignHostIsSentNothing(t *testing.T) {
	h := newHost(t)
	write(t, h.claim, "theirs\n")
	wantError(t, h.echo(t), ErrForeign)
	h.launch.ClusterID = ""
	wantError(t, h.echo(t), ErrForeign)
	if _, err := os.Stat(filepath.Dir(h.dir)); !os.IsNotExist(err) {
		t.Errorf("something was made on the host: %v", err)
	}
	h.launch.ClusterID = "theirs"
	testkit.Must(t, h.echo(t))
}

func TestFailedInstallLeavesNoFile(t *testing.T) {
	h := newHost(t)
	h.command(t, "head", "echo half; exec cat >/dev/full")
	wantError(t, h.echo(t), nil, "disk is full")
	h.wantFiles(t, "")

	h.command(t, "head", "echo other bytes")
	wantError(t, h.echo(t), nil, "arrived damaged")
	h.wantFiles(t, "")

	testkit.Must(t, os.Remove(filepath.Join(h.bin, "head")))
	testkit.Must(t, h.echo(t))
}

func TestSudo(t *testing.T) {
	h := newHost(t)
	h.command(t, "id", "echo 1000")
	for says, remedy := range map[string]string{
		"sudo: a password is required":                 "ops ALL=(ALL) NOPASSWD: ALL",
		"ops is not in the sudoers file.":              "ops ALL=(ALL) NOPASSWD: ALL",
		"sudo: sorry, you must have a tty to run sudo": "Defaults:ops !requiretty",
	} {
		h.command(t, "sudo", "echo '"+says+"' >&2; exit 1")
		wantError(t, h.echo(t), ErrRefused, remedy)
	}
	h.command(t, "sudo", `test "$1" = -n && shift && exec "$@"`)
	testkit.Must(t, h.echo(t))
}

func TestHostsThatCannotRunTheAgent(t *testing.T) {
	for login, want := range map[string]string{
		`echo This account is not available.; exit 1`: "This account is not available.",
		`exit 0`:                      "ForceCommand",
		`yes noise | head -c 2000000`: "more than 1 MiB",
		`echo slipway-host riscv64`:   `"riscv64"`,
	} {
		h := newHost(t)
		h.login = []string{"sh", "-c", login}
		wantError(t, h.echo(t), nil, want)
	}
}

func TestSilence(t *testing.T) {
	const soon = 100 * time.Millisecond
	t.Run("at login", func(t *testing.T) {
		h := newHost(t)
		h.login = []string{"sh", "-c", "cat"}
		_, err := h.open(t, func(limits *timeouts) { limits.session = soon })
		wantError(t, err, nil, "did not start within")
	})
	t.Run("in the transfer", func(t *testing.T) {
		h := newHost(t)
		h.command(t, "head", "cat >/dev/null")
		_, err := h.open(t, func(limits *timeouts) { limits.stall = soon })
		wantError(t, err, nil, "no progress")
	})
	t.Run("later", func(t *testing.T) {
		h := newHost(t)
		stream, err := h.open(t, nil)
		testkit.Must(t, err)
		h.mute.Store(true)
		stream.conn.wire.limitSilence(soon)
		_, _ = io.Copy(io.Discard, stream)
		testkit.Must(t, stream.Close())
		wantError(t, stream.Err(), nil, "was silent")
	})
}

func TestAQuietConnectionIsKeptAlive(t *testing.T) {
	s := newServer(t).start(t)
	conn, err := s.dialer(Options{}).Dial(t.Context(), target)
	testkit.Must(t, err)
	// Only the asking is hurried. The limit on silence stays, which a busy machine could not keep if it were as short.
	hurried := &Conn{wire: conn.wire, client: conn.client, timeouts: timeouts{silence: 4 * time.Millisecond}}
	conn.workers.Go(hurried.keepAlive)
	testkit.Eventually(t, "a hundred keepalives", func() bool { return s.keepalives.Load() >= 100 })
	testkit.Must(t, conn.Close())
}

func TestAgentsLastWords(t *testing.T) {
	h := newHost(t)
	h.setProgram(t, "echo this machine has no systemd >&2; exit 3")
	stream, err := h.open(t, nil)
	testkit.Must(t, err)
	_, _ = io.Copy(io.Discard, stream)
	<-stream.exited
	testkit.Must(t, stream.Close())
	wantError(t, stream.Err(), nil, "status 3: this machine has no systemd")
}
