package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/storefile"
)

// markerCopy is followed by the size of the copy, whose bytes come next, or else by "none" or "unclaimed".
const markerCopy = "slipway-copy"

// The reasons why a host has no copy of the store.
var (
	ErrNoCopy    = errors.New("it keeps no copy of the store")
	ErrUnclaimed = errors.New("it is not a node of any Slipway cluster")
)

// copyCommandFor opens the file once, so that a copy that is replaced meanwhile still arrives whole.
func copyCommandFor(file, clusterIDFile string) string {
	return asRoot(strings.Join([]string{
		`set -ef`,
		`export LC_ALL=C PATH="$PATH:/usr/bin:/bin"`,
		`echo`,
		`test -e "` + clusterIDFile + `" || { echo ` + markerCopy + ` unclaimed; exit; }`,
		`test -f "` + file + `" || { echo ` + markerCopy + ` none; exit; }`,
		`exec <"` + file + `"`,
		`size=$(stat -c %s -)`,
		`echo ` + markerCopy + ` $size`,
		`exec cat`,
	}, "; "))
}

// ReadStoreCopy returns the host's sealed copy of the store, whichever cluster's it is. It writes nothing
// there, not even the agent, and closes the connection.
func (c *Conn) ReadStoreCopy(ctx context.Context) ([]byte, error) {
	return c.readStoreCopy(ctx, copyCommandFor(agentapi.StoreCopyFile, agentapi.ClusterIDFile))
}

func (c *Conn) readStoreCopy(ctx context.Context, command string) ([]byte, error) {
	defer func() { _ = c.Close() }()
	guard := c.guard(ctx)
	defer guard.release()
	stream, err := c.runGuarded(guard, command)
	if err != nil {
		return nil, err
	}
	word, err := (&launcher{stream: stream, guard: guard, task: "read the copy of the store"}).await(markerCopy)
	switch {
	case err != nil:
		return nil, err
	case word == "none":
		return nil, ErrNoCopy
	case word == "unclaimed":
		return nil, ErrUnclaimed
	}
	size, err := strconv.Atoi(word)
	if err != nil || size < 0 || size > storefile.MaxSealed {
		return nil, fmt.Errorf("%s has a size of %q bytes, and so is no copy of the store", agentapi.StoreCopyFile, lastLine(word))
	}
	sealed := make([]byte, size)
	for left := sealed; len(left) > 0; {
		guard.expect(c.timeouts.stall, fmt.Errorf("reading the copy of the store made no progress for %s: check the network and the machine's disk", c.timeouts.stall))
		n, err := io.ReadFull(stream, left[:min(len(left), 32<<10)])
		if err != nil {
			return nil, cmp.Or(c.wire.cause(), fmt.Errorf("%s broke off: check the machine's disk", agentapi.StoreCopyFile))
		}
		left = left[n:]
	}
	return sealed, nil
}
