package support

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/ssh"
)

//go:embed node.sh
var nodeScript string

const (
	nodesAtOnce = 8
	// timedOut is the exit status of timeout(1).
	timedOut = "124"
)

// Visit says how to collect from nodes.
type Visit struct {
	Dialer    *ssh.Dialer
	ClusterID string
	// Lines is how many entries of each journal are wanted. With 0, none is read.
	Lines int
}

// AddNodes adds a folder for each node, beginning with the first.
func (b *Bundle) AddNodes(ctx context.Context, v Visit, nodes []slipway.Node) {
	var visits errgroup.Group
	visits.SetLimit(nodesAtOnce)
	for _, node := range nodes {
		visits.Go(func() error {
			folder := "nodes/" + safeName(node.Name())
			b.Miss(folder, Cause(ctx, b.addNode(ctx, v, node, folder)))
			return nil
		})
	}
	_ = visits.Wait() // Failures are gaps.
}

// Cause replaces the error of work that ctx has cut off with the reason for that.
func Cause(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

var unsafeInName = regexp.MustCompile(`^\.|[^\w.-]`)

func safeName(name string) string { return unsafeInName.ReplaceAllString(name, "_") }

func (b *Bundle) addNode(ctx context.Context, v Visit, node slipway.Node, folder string) error {
	conn, err := v.Dialer.Dial(ctx, ssh.TargetOf(node))
	if err != nil {
		return err
	}
	boundary := rand.Text()
	args := []string{boundary, strconv.Itoa(v.Lines), strconv.Itoa(maxPart)}
	for _, name := range service.All {
		args = append(args, string(name))
	}
	output, err := conn.RunScript(ctx, ssh.Script{ClusterID: v.ClusterID, Task: "collect from it", Text: nodeScript, Args: args})
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	return b.addParts(folder, output, boundary)
}

// partEnd admits no name that could lead out of the node's folder.
var partEnd = regexp.MustCompile(`^(\d*) ((?:units/|journal/)?[a-z][a-z.-]{0,60})\n$`)

// addParts reads the output of node.sh, and keeps the parts that came before any failure.
func (b *Bundle) addParts(folder string, output io.Reader, boundary string) error {
	maxParts := 2*len(service.All) + 10
	var text []byte
	for r, parts := bufio.NewReader(output), 0; ; {
		line, err := r.ReadSlice('\n')
		switch {
		case err == nil || errors.Is(err, bufio.ErrBufferFull):
		case !errors.Is(err, io.EOF):
			return err
		case len(text)+len(line) > 0:
			return errors.New("its output broke off")
		default:
			return nil
		}
		rest, ended := bytes.CutPrefix(line, []byte(boundary+" "))
		if !ended && len(text) <= maxPart {
			text = append(text, line...)
			continue
		}
		end := partEnd.FindStringSubmatch(string(rest))
		if !ended || end == nil || parts == maxParts {
			return errors.New("it sent something other than it was asked for")
		}
		b.addPart(folder+"/"+end[2], strings.TrimSuffix(string(text), "\n"), end[1])
		text, parts = text[:0], parts+1
	}
}

// addPart adds the end of a command's output, unless it is empty.
func (b *Bundle) addPart(path, text, status string) {
	if len(text) >= maxPart {
		// The first line may begin in the middle of a secret.
		_, text, _ = strings.Cut(text[len(text)-maxPart:], "\n")
		text = fmt.Sprintf("(only the last %d MiB are kept)\n%s", maxPart>>20, text)
	}
	switch status {
	case "0":
	case timedOut:
		text = text[:strings.LastIndexByte(text, '\n')+1]
		b.Miss(path, errors.New("its command took too long, and was ended"))
	default:
		lines := strings.Split(strings.TrimSpace(b.clean(text)), "\n")
		b.Miss(path, fmt.Errorf("exit status %s: %.200s", status, lines[len(lines)-1]))
	}
	if text != "" {
		b.AddText(path, text)
	}
}
