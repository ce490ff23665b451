package agent

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/packed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// bigProgram has three chunks.
type bigProgram struct {
	agentapi.Program
	t          *testing.T
	content    []byte
	file, path string
}

func newBigProgram(t *testing.T) bigProgram {
	p := bigProgram{t: t, content: make([]byte, 3*packed.ChunkSize), file: filepath.Join(t.TempDir(), "big")}
	_, _ = rand.Read(p.content)
	testkit.Must(t, os.WriteFile(p.file, p.content, 0o600))
	p.Program = agentapi.Program{Name: "big", Digest: service.Digest(p.content), Size: int64(len(p.content))}
	p.path = service.Program{Name: p.Name, Digest: p.Digest}.Path()
	return p
}

func (p bigProgram) frames(offset int64) io.Reader { return framesOf(p.t, p.file, offset) }

// hang sends a chunk and a half, and the rest at release.
func (p bigProgram) hang(n *testNode, c *agentclient.Client) (release func() error) {
	frames, result := p.frames(0), make(chan error, 1)
	pause, resume := io.Pipe()
	go func() {
		result <- c.Send(p.t.Context(), p.Program, 0, io.MultiReader(io.LimitReader(frames, packed.ChunkSize*3/2), pause, frames))
	}()
	testkit.Eventually(p.t, "a chunk arrives", func() bool { return n.arrived()[p.path] == packed.ChunkSize })
	return func() error { return errors.Join(resume.Close(), <-result) }
}

func (p bigProgram) wantOn(n *testNode, c *agentclient.Client) {
	p.t.Helper()
	report, err := c.Look(p.t.Context())
	testkit.Must(p.t, err)
	if !slices.Contains(report.Programs, p.path) || n.read(p.path) != string(p.content) || len(n.partials()) > 0 {
		p.t.Errorf("the node reports %v, and keeps the parts %v", report.Programs, n.arrived())
	}
}

func TestTheNextLeaderGoesOnWithATransfer(t *testing.T) {
	n, p := newTestNode(t), newBigProgram(t)
	release := p.hang(n, n.claimed())

	next := n.connect(leader(2))
	arrived, err := next.Arrived(t.Context())
	testkit.Must(t, err)
	testkit.Must(t, next.Send(t.Context(), p.Program, arrived[p.path], p.frames(packed.ChunkSize)))
	if err := release(); !errors.Is(err, agentclient.ErrSuperseded) {
		t.Errorf("the deposed leader's transfer gave %v", err)
	}
	p.wantOn(n, next)
}

func TestADamagedPartIsDropped(t *testing.T) {
	n, p := newTestNode(t), newBigProgram(t)
	c := n.claimed()
	n.put(incomingDir+"/"+p.Digest+".big.1", strings.Repeat("x", packed.ChunkSize))
	testkit.WantError(t, c.Send(t.Context(), p.Program, packed.ChunkSize, p.frames(packed.ChunkSize)), "has the digest")
	testkit.WantError(t, c.Send(t.Context(), p.Program, packed.ChunkSize, p.frames(packed.ChunkSize)), "go on from byte")
	if n.exists(p.path) || len(n.partials()) > 0 {
		t.Errorf("kept %v", n.arrived())
	}
}

func TestOldAndSurplusPartsAreDropped(t *testing.T) {
	for age, want := range map[time.Duration]int{time.Minute: maxPartials, 2 * spareAge: 0} {
		n := newTestNode(t)
		c := n.claimed()
		for i := range 2 * maxPartials {
			part := fmt.Sprintf("%s/%d.tool.1", incomingDir, i)
			n.put(part, "begun")
			testkit.Must(t, os.Chtimes(n.at(part), time.Time{}, time.Now().Add(-age)))
		}
		push(t, c, "tool", []byte("a tool"))
		if got := len(n.partials()); got != want {
			t.Errorf("%d parts are left after %s, want %d", got, age, want)
		}
	}
}

func TestAProgramCountsOnlyOnceItsWriterIsDone(t *testing.T) {
	n := newTestNode(t)
	p := push(t, n.claimed(), "tool", []byte("a tool"))
	testkit.Must(t, os.Remove(n.at(sealPath(p))))
	writer, err := os.Open(n.at(p.Path()))
	testkit.Must(t, err)
	testkit.Must(t, syscall.Flock(int(writer.Fd()), exclusive))
	early := n.intact(p)
	testkit.Must(t, writer.Close())
	if early || !n.intact(p) {
		t.Errorf("it was intact too early (%v), or never", early)
	}
}

func TestAPullGoesOnAndIsVerified(t *testing.T) {
	n, p := newTestNode(t), newBigProgram(t)
	ranges := make(chan string, 10)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ranges <- r.Header.Get("Range")
		content := map[string][]byte{"/right": p.content, "/short": p.content[:1000], "/wrong": make([]byte, 2*p.Size)}[r.URL.Path]
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}))
	defer mirror.Close()
	pull := func(c *agentclient.Client, path string) error {
		return c.Pull(t.Context(), agentapi.Pull{URL: mirror.URL + path, Programs: []agentapi.Program{p.Program}})
	}

	deposed, c := n.claimed(), n.connect(leader(2))
	if err := pull(deposed, "/right"); !errors.Is(err, agentclient.ErrSuperseded) || len(ranges) > 0 {
		t.Errorf("a deposed leader's pull gave %v after %d requests", err, len(ranges))
	}
	testkit.WantError(t, pull(c, "/wrong"), "has the digest")
	testkit.WantError(t, pull(c, "/short"), "only 1000 of")
	testkit.Must(t, pull(c, "/right"))
	if got := []string{<-ranges, <-ranges, <-ranges}; !slices.Equal(got, []string{"", "", "bytes=1000-"}) {
		t.Errorf("asked for the ranges %q", got)
	}
	p.wantOn(n, c)
}
