package agentclient

import (
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentwire"
)

// freezable drops what is written once it is frozen.
type freezable struct {
	net.Conn
	frozen atomic.Bool
}

func (f *freezable) Write(p []byte) (int, error) {
	if f.frozen.Load() {
		return len(p), nil
	}
	return f.Conn.Write(p)
}

// scripted connects to an agent that greets with serial 5, and then answers each call with the next of answers.
func scripted(t *testing.T, answers ...func(io.Writer)) (*Client, *freezable) {
	// yamux pools its timers, and those of another test's clock are of no use. Two collections empty a pool.
	runtime.GC()
	runtime.GC()
	near, far := net.Pipe()
	conn := &freezable{Conn: far}
	link, err := agentwire.AgentLink(conn)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for _, answer := range append([]func(io.Writer){snapshot(5, "first")}, answers...) {
			if stream, err := link.Accept(); err == nil {
				_, _ = agentwire.Read[agentwire.Request](stream)
				answer(stream)
			}
		}
	}()
	c, err := Open(t.Context(), near, agentapi.Caller{}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close(); link.End(nil); time.Sleep(time.Hour) }) // Lets yamux's timers run out.
	return c, conn
}

func snapshot(serial uint64, bootID string) func(io.Writer) {
	return func(w io.Writer) {
		report := agentapi.Report{Host: agentapi.Host{BootID: bootID}}
		_ = agentwire.Write(w, agentwire.Answer{Snapshot: &agentwire.Snapshot{Serial: serial, Uptime: time.Hour, Report: report}})
	}
}

func TestTheReportOnlyMovesForward(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := scripted(t, snapshot(4, "older"), snapshot(5, "first"), snapshot(6, "newer"))
		first := c.Report()
		if time.Since(first.BootedAt) != time.Hour {
			t.Errorf("booted at %s", first.BootedAt)
		}
		for _, same := range []bool{true, true, false} {
			time.Sleep(time.Second)
			if report, err := c.Probe(t.Context()); err != nil || (report == first) != same || report.BootedAt != first.BootedAt {
				t.Errorf("%+v, %v", report, err)
			}
		}
	})
}

func TestAFrozenAgentIsNoticedButAnIdleOneIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, conn := scripted(t)
		time.Sleep(time.Hour)
		if c.Err() != nil {
			t.Fatal(c.Err())
		}
		conn.frozen.Store(true)
		frozen := time.Now()
		_, err := c.Probe(t.Context())
		<-c.Done()
		if took := time.Since(frozen); !errors.Is(err, c.Err()) || took < 6*time.Second || took > 9*time.Second {
			t.Errorf("after %s of simulated time: %v", took, err)
		}
	})
}

func TestCallsAreBoundedInSizeAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := scripted(t, func(w io.Writer) { _, _ = w.Write([]byte{0xff, 0, 0, 0}) }, func(io.Writer) {})
		for _, want := range []string{"over the limit", "deadline exceeded"} {
			if _, err := c.Probe(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}
