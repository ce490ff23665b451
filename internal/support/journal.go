package support

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/ssh"
)

//go:embed journal.sh
var journalScript string

// AllLines lifts the limit of a Query.
const AllLines = -1

// Query picks from the journal of one service.
type Query struct {
	Service service.Name
	// Lines is how many of the last entries are wanted.
	Lines int
	// At most one of Since and Within is set. Within counts back from the node's own clock.
	Since  time.Time
	Within time.Duration

	Follow, PreviousBoot bool
	// Bare leaves out the time and the program's name.
	Bare bool
}

func (q Query) args() []string {
	lines, since, boot := "all", "", ""
	if q.Lines != AllLines {
		lines = strconv.Itoa(q.Lines)
	}
	if !q.Since.IsZero() {
		since = fmt.Sprintf("--since=@%d", q.Since.Unix())
	} else if q.Within > 0 {
		since = fmt.Sprintf("--since=-%dms", max(q.Within.Milliseconds(), 1))
	}
	if q.PreviousBoot {
		boot = "--boot=-1"
	}
	layout := "--output=short-iso-precise"
	if q.Bare {
		layout = "--output=cat"
	}
	if q.Follow {
		layout += " --follow"
	}
	units := "--unit=" + q.Service.Unit()
	if q.Service == service.Containerd {
		units += " --unit=containerd.service" // The host may have its own.
	}
	return []string{units, lines, since, boot, layout}
}

// Journal is the answer to a Query. Its text is as the node sent it.
type Journal struct {
	*bufio.Reader
	io.Closer
	// Installed lists the node's services.
	Installed []service.Name
	// Unused means that the service has no entry at all.
	Unused bool
	// NoSuchBoot means that the node has no journal of the boot before this one.
	NoSuchBoot bool
}

// OpenJournal takes over conn. Closing the Journal, or the end of ctx, ends the reader on the node.
func OpenJournal(ctx context.Context, conn *ssh.Conn, clusterID string, q Query) (*Journal, error) {
	output, err := conn.RunScript(ctx, ssh.Script{ClusterID: clusterID, Task: "read the journal", Text: journalScript, Args: q.args()})
	if err != nil {
		return nil, err
	}
	// The buffer holds the longest entry that journald takes from a service.
	j := &Journal{Reader: bufio.NewReaderSize(output, 64<<10), Closer: output}
	line, err := j.ReadSlice('\n')
	if err != nil {
		_ = output.Close()
		return nil, err
	}
	words := strings.Fields(string(line))
	j.Unused, j.NoSuchBoot = slices.Contains(words, "unused"), slices.Contains(words, "no-such-boot")
	for _, name := range service.All {
		if slices.Contains(words, name.Unit()) {
			j.Installed = append(j.Installed, name)
		}
	}
	return j, nil
}
