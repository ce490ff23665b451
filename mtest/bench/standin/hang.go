package standin

import (
	"net"
	"sync"
)

// Hang is a way to stop answering. In each, the node still accepts TCP connections, and says nothing on them.
type Hang int

// The ways to hang.
const (
	// Mute drops the node's connections.
	Mute Hang = iota + 1
	// Freeze leaves them open.
	Freeze
	// FreezeAtChange is Freeze, from the next call that could change the node.
	FreezeAtChange
)

// Hang makes the node hang until Recover.
func (n *Node) Hang(how Hang) {
	if n.hang.Store(int32(how)); how == Mute {
		n.dropConnections()
	}
}

// Recover has the node answer new connections. What was sent to it meanwhile is lost.
func (n *Node) Recover() {
	n.dropConnections()
	n.hang.Store(0)
	n.dropConnections() // Any that came in between.
}

func (n *Node) hangs() bool {
	how := Hang(n.hang.Load())
	return how == Mute || how == Freeze
}

func (n *Node) dropConnections() {
	n.cables.Range(func(c, _ any) bool {
		_ = c.(*cable).Close()
		return true
	})
}

// cable is a connection that stands still for good once its node hangs.
type cable struct {
	net.Conn
	node    *Node
	closed  chan struct{}
	closing sync.Once
}

func (n *Node) plugIn(conn net.Conn) *cable {
	c := &cable{Conn: conn, node: n, closed: make(chan struct{})}
	n.cables.Store(c, nil)
	return c
}

func (c *cable) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err == nil && c.node.hangs() {
		<-c.closed
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *cable) Write(p []byte) (int, error) {
	if c.node.hangs() {
		<-c.closed
	}
	return c.Conn.Write(p)
}

func (c *cable) Close() error {
	err := c.Conn.Close()
	c.closing.Do(func() { close(c.closed) })
	c.node.cables.Delete(c)
	return err
}
