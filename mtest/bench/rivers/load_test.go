package rivers

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func listen(t *testing.T, handle func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go serve(l, handle)
	return l.Addr().String()
}

func TestLoadsCountOnlyWhatComesBackUnchanged(t *testing.T) {
	// passing lets some bytes through, and then does harm.
	passing := func(good int64, harm func(net.Conn)) func(net.Conn) {
		return func(conn net.Conn) {
			_, _ = io.CopyN(conn, conn, good)
			harm(conn)
		}
	}
	flip := func(conn net.Conn) {
		one := make([]byte, 1)
		_, _ = conn.Read(one)
		_, _ = conn.Write([]byte{^one[0]})
		echo(conn)
	}
	swallow := func(conn net.Conn) {
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	}
	for _, l := range loads {
		t.Run(l.name, func(t *testing.T) {
			l.clients = 2
			if work, _, err := l.run(t.Context(), listen(t, echo), 10*time.Millisecond); err != nil || work == 0 {
				t.Errorf("a true echo gave %v units, and %v", work, err)
			}
			good := int64(100)
			if l.lasting {
				good += messageSize
			}
			for name, harm := range map[string]func(net.Conn){"changed": flip, "lost": swallow} {
				if _, _, err := l.run(t.Context(), listen(t, passing(good, harm)), 10*time.Millisecond); err == nil {
					t.Errorf("%s bytes went unnoticed", name)
				}
			}
		})
	}
}
