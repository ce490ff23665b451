// Package agent runs on a node as root and does there what the controller asks.
//
// It keeps nothing that matters in memory: any change may be cut off at any point, what is then
// missing shows in the Report, and asking again finishes it. Several agents may run on a node at
// once. None changes a node that another cluster has claimed or that a later leader has reached.
// docs/nodes.md describes what it keeps on the node.
package agent

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/agentwire"
	"github.com/slipway-k8s/slipway/internal/atomicfile"
	"github.com/slipway-k8s/slipway/internal/unitfile"
)

const usage = `Usage: cke-node agent

Serves Slipway's controller on stdin and stdout, until stdin ends.
The controller starts it over SSH, as root.
`

// Main is the command "cke-node agent". args follow the word "agent". It returns the exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) == 1 && (args[0] == "--help" || args[0] == "-h") {
		_, _ = io.WriteString(stdout, usage)
		return 0
	}
	if len(args) > 0 {
		_, _ = fmt.Fprintf(stderr, "cke-node agent: unexpected argument %q\n\n%s", args[0], usage)
		return 2
	}
	if err := serveHost(stdio{stdin, stdout}, stderr); !errors.Is(err, agentwire.ErrHungUp) {
		_, _ = fmt.Fprintf(stderr, "cke-node agent: %v\n", err)
		return 1
	}
	return 0
}

func serveHost(conn io.ReadWriteCloser, stderr io.Writer) error {
	if os.Geteuid() != 0 {
		return errors.New("it must run as root: log in as root, or as a user who may sudo without a password")
	}
	syscall.Umask(0o022)
	// A login's PATH may lack the sbin folders.
	if err := os.Setenv("PATH", unitfile.Path+":"+os.Getenv("PATH")); err != nil {
		return err
	}
	// A lost connection then ends the calls in order, which closes their partial files.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)

	// With the default of 64 KiB, sshd and the agent wake each other so often that a transfer costs two thirds more.
	_, _ = unix.FcntlInt(uintptr(syscall.Stdin), unix.F_SETPIPE_SZ, 1<<20)

	bus := &systemBus{}
	defer bus.close()
	return serve(conn, &machine{
		root:       "/",
		executable: "/proc/self/exe",
		systemd:    bus,
		syncDir:    atomicfile.SyncDir,
		run:        runCommand,
		log:        slog.New(slog.NewTextHandler(stderr, nil)),
	})
}

type stdio struct {
	io.Reader
	io.Writer
}

func (stdio) Close() error { return nil }
