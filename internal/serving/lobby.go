package serving

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"sync"
)

// mostWaiting is above the default of requests in flight, so that as many clients can arrive at once.
const mostWaiting = 4096

// A lobby bounds the connections that have no request in flight, since they need no login and use the
// descriptors that SSH and the store need. When it is full, the one that has waited longest is closed:
// turning the newest away would let a silent crowd shut out /health.
type lobby struct {
	most    int
	mu      sync.Mutex
	waiting list.List // of *guest, the longest first
}

// A guest is a connection that a lobby knows.
type guest struct {
	*net.TCPConn
	lobby *lobby
	// The lobby's mutex guards these.
	place  *list.Element
	closed bool
}

func (l *lobby) admit(conn *net.TCPConn) *guest {
	g := &guest{TCPConn: conn, lobby: l}
	g.wait()
	return g
}

// wait puts the guest at the end of the line.
func (g *guest) wait() {
	l := g.lobby
	var longest *guest
	l.mu.Lock()
	if g.leaveLine(); !g.closed {
		g.place = l.waiting.PushBack(g)
	}
	if l.waiting.Len() > l.most {
		longest = l.waiting.Front().Value.(*guest)
		longest.leaveLine()
	}
	l.mu.Unlock()
	if longest != nil {
		_ = longest.Close()
	}
}

// sit keeps the guest open until it waits again.
func (g *guest) sit() {
	g.lobby.mu.Lock()
	defer g.lobby.mu.Unlock()
	g.leaveLine()
}

func (g *guest) Close() error {
	g.lobby.mu.Lock()
	g.closed = true
	g.leaveLine()
	g.lobby.mu.Unlock()
	return g.TCPConn.Close()
}

func (g *guest) leaveLine() {
	if g.place != nil {
		g.lobby.waiting.Remove(g.place)
		g.place = nil
	}
}

type guestKey struct{}

// withGuest lets a request find the guest under a connection of the sniffer's.
func withGuest(ctx context.Context, conn net.Conn) context.Context {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return context.WithValue(ctx, guestKey{}, conn.(*peekedConn).guest)
}

func guestOf(ctx context.Context) *guest { return ctx.Value(guestKey{}).(*guest) }
