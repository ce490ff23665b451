package probe

import (
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func listen(t *testing.T) (net.Listener, netip.AddrPort) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

func TestProbes(t *testing.T) {
	listener, server := listen(t)
	go func() { _ = Serve(t.Context(), listener, "w1") }()
	cutting, short := listen(t)
	go func() {
		if conn, err := cutting.Accept(); err == nil {
			_, _ = io.WriteString(conn, "w1")
			_ = conn.Close()
		}
	}()
	loopback := netip.MustParseAddr("127.0.0.1")
	for want, p := range map[string]Probe{
		`answered as "w1", not as w2`: {Fetch: server, Servers: []string{"w2"}},
		"only 2 of 32768 bytes came":  {Fetch: short, Servers: []string{"w1"}},
		"without 127.0.0.2":           {Lookup: "localhost", Addresses: []netip.Addr{loopback, loopback.Next()}},
	} {
		results := Request{Probes: []Probe{
			p, {Fetch: server, Servers: []string{"w2", "w1"}}, {Lookup: "localhost", Addresses: []netip.Addr{loopback}},
		}}.Run(t.Context())
		if results[0].Passed || !strings.Contains(results[0].Error, want) || !results[1].Passed || !results[2].Passed {
			t.Errorf("want only the first to fail, with %q: %+v", want, results)
		}
	}
}
