package serving

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// client is one connection, which sends only what a test gives it.
type client struct {
	*testing.T
	net.Conn
	replies *bufio.Reader
}

func (s *site) connect(sent string) client {
	s.Helper()
	conn, err := net.Dial("tcp", s.Address().String())
	testkit.Must(s, err)
	s.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, sent)
	testkit.Must(s, errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute))))
	return client{s.T, conn, bufio.NewReader(conn)}
}

// get leaves the reply's body unread if it is a stream.
func (c client) get(path string) int {
	c.Helper()
	_, err := io.WriteString(c, "GET "+path+" HTTP/1.1\r\nHost: localhost\r\n\r\n")
	testkit.Must(c, err)
	reply, err := http.ReadResponse(c.replies, nil)
	testkit.Must(c, err)
	if path != "/dashboard/stream" {
		testkit.Must(c, reply.Body.Close())
	}
	return reply.StatusCode
}

// wantClosed waits less than the default header-timeout, which would close the connection too.
func (c client) wantClosed(what string) {
	c.Helper()
	testkit.Must(c, c.SetDeadline(time.Now().Add(5*time.Second)))
	if _, err := io.ReadAll(c.replies); errors.Is(err, os.ErrDeadlineExceeded) {
		c.Fatalf("the connection that is %s stays open", what)
	}
}

func startWithLobbyOf(t *testing.T, most int) *site {
	s, err := tryStart(t, t.TempDir(), config.Serving{
		HeaderTimeout: time.Hour, IdleTimeout: time.Hour, MaxRequestsInFlight: 1, AuthenticationDisabled: true, AuthorizationDisabled: true,
	}, func(o *Options) { o.mostWaiting = most })
	testkit.Must(t, err)
	return s
}

func TestACrowdLosesItsOldestConnections(t *testing.T) {
	t.Parallel()
	s := startWithLobbyOf(t, 4)
	stream, idle := s.connect(""), s.connect("")
	if got := [2]int{stream.get("/dashboard/stream"), idle.get("/metrics")}; got != [2]int{200, 200} {
		t.Fatalf("the stream and the scrape got %d", got)
	}
	oldest := map[string]client{"idle": idle, "silent": s.connect(""), "shaking hands": s.connect("\x16"), "slow": s.connect("GET /health HTTP/1.1\r\n")}
	for range 4 {
		s.connect("")
	}
	for what, c := range oldest {
		c.wantClosed(what)
	}
	if status := s.connect("").get("/health"); status != 200 {
		t.Errorf("/health gave %d in the crowd", status)
	}
	if status := s.connect("").get("/dashboard/"); status != 429 {
		t.Errorf("the dashboard gave %d, so the stream has lost its place", status)
	}
}

func TestAConnectionInUseOutlastsTheSilent(t *testing.T) {
	t.Parallel()
	s := startWithLobbyOf(t, 2)
	probe, other := s.connect(""), s.connect("")
	other.get("/health")
	probe.get("/health")
	s.connect("")
	other.wantClosed("longest without a request")
	if status := probe.get("/health"); status != 200 {
		t.Errorf("/health gave %d", status)
	}
}
