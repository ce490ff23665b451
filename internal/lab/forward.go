package lab

import (
	"context"
	"io"
	"net"
	"time"
)

// headStart is how long a silent host is waited for before the next one is tried as well.
const headStart = 100 * time.Millisecond

// forward joins a client to the first upstream that accepts.
func forward(client net.Conn, upstreams []string) {
	server := dialFirst(upstreams)
	if server == nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() {
		if _, err := io.Copy(server, client); err != nil {
			_ = server.Close()
			return
		}
		_ = server.CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}

// dialFirst tries the addresses in order, and returns nil if none accepts.
func dialFirst(addresses []string) *net.TCPConn {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second+time.Duration(len(addresses))*headStart)
	defer cancel()
	// Probes end idle connections, such as watches, to a host that has lost power.
	dialer := net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 5}}
	results := make(chan *net.TCPConn)
	attempt := func(address string) {
		conn, _ := dialer.DialContext(ctx, "tcp", address)
		tcp, _ := conn.(*net.TCPConn) // A failure is reported as nil.
		select {
		case results <- tcp:
		case <-ctx.Done():
			if tcp != nil {
				_ = tcp.Close()
			}
		}
	}
	for started, failed := 0, 0; failed < len(addresses); {
		if started < len(addresses) {
			go attempt(addresses[started])
			started++
		}
		select {
		case conn := <-results:
			if conn != nil {
				return conn
			}
			failed++
		case <-time.After(headStart):
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}
