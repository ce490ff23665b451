package serving

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	// tlsHandshake is the first byte of every TLS connection, and of no HTTP request.
	tlsHandshake = 0x16
	acceptPause  = time.Second
)

// sniffer takes TLS and plain HTTP on one port. A client that stays silent holds up no other.
type sniffer struct {
	net.Listener
	tls      *tls.Config
	patience time.Duration
	sorted   chan net.Conn
	life     context.Context
	end      context.CancelFunc
}

func sniff(listener net.Listener, room *lobby, settings *tls.Config, patience time.Duration, log *slog.Logger) net.Listener {
	s := &sniffer{Listener: listener, tls: settings, patience: patience, sorted: make(chan net.Conn)}
	s.life, s.end = context.WithCancel(context.Background())
	go func() {
		for s.life.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				go s.sort(room.admit(conn.(*net.TCPConn)))
			} else if s.life.Err() == nil {
				log.Warn("cannot accept a connection", "error", err)
				_ = wait.Sleep(s.life, acceptPause)
			}
		}
	}()
	return s
}

func (s *sniffer) sort(conn *guest) {
	defer context.AfterFunc(s.life, func() { _ = conn.SetReadDeadline(time.Now()) })()
	first := make([]byte, 1)
	_ = conn.SetReadDeadline(time.Now().Add(s.patience)) // The HTTP server sets its own afterwards.
	if _, err := io.ReadFull(conn, first); err != nil {
		_ = conn.Close()
		return
	}
	var sorted net.Conn = &peekedConn{guest: conn, unread: first}
	if first[0] == tlsHandshake {
		sorted = tls.Server(sorted, s.tls)
	}
	select {
	case s.sorted <- sorted:
	case <-s.life.Done():
		_ = conn.Close()
	}
}

func (s *sniffer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.sorted:
		return conn, nil
	case <-s.life.Done():
		return nil, net.ErrClosed
	}
}

func (s *sniffer) Close() error {
	s.end()
	return s.Listener.Close()
}

// peekedConn gives back what was read from it. It keeps CloseWrite, by which a refusal reaches a client that is still sending.
type peekedConn struct {
	*guest
	unread []byte
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.TCPConn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
