package rivers

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// joined returns both ends of a connection through the proxy.
func joined(t *testing.T) (f *fixture, client *net.TCPConn, server net.Conn) {
	upstream, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = upstream.Close() })
	f = newFixture(t)
	f.opts.CheckInterval = time.Hour
	f.Configure(Config{Upstreams: []string{upstream.Addr().String()}})
	f.serve()
	client = f.dialTCP()
	_, err = client.Write([]byte{0})
	testkit.Must(t, err)
	for {
		server, err = upstream.Accept()
		testkit.Must(t, err)
		t.Cleanup(func() { _ = server.Close() })
		// A check hangs up without a word.
		if _, err := server.Read(make([]byte, 1)); err == nil {
			return f, client, server
		}
	}
}

func TestHoldKeepsRequestsBackAndLetsAnswersPass(t *testing.T) {
	f, client, server := joined(t)
	f.Hold(time.Hour)
	got := make([]byte, 1)
	passes := func() bool {
		_, err := client.Write([]byte("q"))
		testkit.Must(t, err)
		testkit.Must(t, server.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
		_, err = server.Read(got)
		return !os.IsTimeout(err)
	}
	// The hold may have come just after a read had begun, but no second one begins.
	if first := passes(); first && passes() {
		t.Fatal("during the hold the upstream got two requests")
	}
	_, err := server.Write([]byte("a"))
	testkit.Must(t, err)
	_, err = client.Read(got)
	testkit.Must(t, err)

	f.Release()
	testkit.Must(t, server.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := server.Read(got); err != nil || got[0] != 'q' {
		t.Fatalf("after the hold the upstream read %q, with the error %v", got, err)
	}
}

func TestHoldsEndByThemselvesAndLoseNothing(t *testing.T) {
	f, client, server := joined(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.Read(sent)
	go func() {
		for chunk := range slices.Chunk(sent, 64<<10) {
			f.Hold(time.Millisecond)
			_, _ = client.Write(chunk)
		}
		_ = client.CloseWrite()
	}()
	testkit.Must(t, server.SetReadDeadline(time.Now().Add(time.Minute)))
	if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("the upstream got %d of %d bytes, or other ones, with the error %v", len(got), len(sent), err)
	}
}

func TestAHoldDoesNotOutlastTheProxy(t *testing.T) {
	f, _, _ := joined(t)
	f.Hold(time.Hour)
	f.cancel()
	var ended atomic.Bool
	go func() {
		f.awaitRelease()
		ended.Store(true)
	}()
	defer f.Release()
	testkit.Eventually(t, "the end of the wait", ended.Load)
}
