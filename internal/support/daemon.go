package support

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"time"
)

// AddDaemon adds the journal of the daemon's unit on this machine, if it has any.
func (b *Bundle) AddDaemon(ctx context.Context, unit string, lines int) {
	const path = "daemon.log"
	ctx, cancel := context.WithTimeoutCause(ctx, 20*time.Second, errors.New("journalctl took too long, and was ended"))
	defer cancel()
	var output tail
	cmd := exec.CommandContext(ctx, "journalctl", "--quiet", "--no-pager", "--all", "--utc", "--output=short-iso-precise", "--unit="+unit, "--lines="+strconv.Itoa(lines))
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	err := cmd.Run()
	switch {
	case cmd.ProcessState == nil || ctx.Err() != nil:
		b.Miss(path, Cause(ctx, err))
	case err == nil && len(output) == 0:
		b.Miss(path, errors.New("this user sees no journal of "+unit+" here; if a daemon runs, run this as root on its machine, or name its unit with --daemon-unit"))
	default:
		b.addPart(path, string(output), strconv.Itoa(cmd.ProcessState.ExitCode()))
	}
}

// tail keeps at least the last maxPart bytes that are written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	if *t = append(*t, p...); len(*t) > 2*maxPart {
		*t = append((*t)[:0], (*t)[len(*t)-maxPart:]...)
	}
	return len(p), nil
}
