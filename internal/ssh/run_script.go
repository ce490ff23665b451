package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/agentapi"
)

// markerScript is followed by the cluster ID, if any. The client answers with a size, and a script of that size.
const markerScript = "slipway-script"

// Script is a person's look at a host that may be too broken for the agent.
type Script struct {
	// ClusterID is the caller's. If it is empty, every claimed host is foreign.
	ClusterID string
	// Task says what it is for, to follow "cannot".
	Task string
	// Text is for sh. Args reach it as they are, as $1 and so on.
	Text string
	Args []string
}

func scriptCommandFor(clusterIDFile string) string {
	return asRoot(strings.Join([]string{
		`export LC_ALL=C PATH="$PATH:/usr/sbin:/usr/bin:/sbin:/bin"`,
		`echo`,
		`echo ` + markerScript + ` $(cat "` + clusterIDFile + `" 2>/dev/null)`,
		`read -r size && script=$(head -c "$size") && eval "$script"`,
	}, "; "))
}

// supervisor ends the script when stdin closes. Without a terminal, sshd sends no signal as a connection ends.
// The braces keep a part that a lost connection has cut off from running.
const supervisor = `{
exec 3<&0
echo ` + markerReady + `
sh -c %s sh %s </dev/null 3<&- &
job=$!
{ read -r _ <&3; kill "$job"; } >/dev/null 2>&1 &
watcher=$!
wait "$job"
status=$?
kill "$watcher" 2>/dev/null
exit "$status"
}`

func shellWords(words ...string) string {
	var all []string
	for _, word := range words {
		all = append(all, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	return strings.Join(all, " ")
}

// RunScript starts a script as root, and returns its output, which ends with io.EOF only if the script succeeds.
// It writes nothing on the host. The output takes over the connection; when that or ctx ends, the script gets SIGTERM.
func (c *Conn) RunScript(ctx context.Context, script Script) (io.ReadCloser, error) {
	return c.runScript(ctx, script, scriptCommandFor(agentapi.ClusterIDFile))
}

func (c *Conn) runScript(ctx context.Context, script Script, command string) (io.ReadCloser, error) {
	guard := c.guard(ctx)
	stream, err := c.runGuarded(guard, command)
	if err == nil {
		err = (&launcher{stream: stream, guard: guard, task: script.Task}).sendScript(script)
	}
	guard.release()
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return &scriptOutput{stream: stream, task: script.Task, guard: c.guard(ctx)}, nil
}

func (l *launcher) sendScript(script Script) error {
	clusterID, err := l.await(markerScript)
	if err != nil {
		return err
	}
	if clusterID != "" && clusterID != script.ClusterID {
		return ErrForeign
	}
	text := fmt.Sprintf(supervisor, shellWords(script.Text), shellWords(script.Args...))
	if _, err := fmt.Fprintf(l.stream, "%d\n%s", len(text), text); err != nil {
		return l.ended("")
	}
	_, err = l.await(markerReady)
	return err
}

type scriptOutput struct {
	stream *Stream
	task   string
	guard  *guard
}

func (o *scriptOutput) Read(p []byte) (int, error) {
	s := o.stream
	n, err := s.stdout.Read(p)
	if err == nil {
		return n, nil
	}
	<-s.exited
	if s.exit == nil {
		return n, io.EOF
	}
	if failed, ok := errors.AsType[*gossh.ExitError](s.exit); ok {
		return n, fmt.Errorf("cannot %s: %s", o.task, cmp.Or(lastLine(s.stderr.String()), fmt.Sprintf("exit status %d", failed.ExitStatus())))
	}
	return n, cmp.Or(s.conn.wire.cause(), errors.New("the SSH session ended early: check that the machine is on, and sshd's log"))
}

func (o *scriptOutput) Close() error {
	o.guard.release()
	return o.stream.Close()
}
