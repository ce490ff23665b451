package main

import (
	"net"
	"syscall"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestClientsInheritKeepAlives(t *testing.T) {
	listener, err := listenTCP(t.Context(), "127.0.0.1:0")
	testkit.Must(t, err)
	defer func() { _ = listener.Close() }()
	client, err := net.Dial("tcp", listener.Addr().String())
	testkit.Must(t, err)
	defer func() { _ = client.Close() }()
	accepted, err := listener.Accept()
	testkit.Must(t, err)
	defer func() { _ = accepted.Close() }()
	socket, err := accepted.(*net.TCPConn).SyscallConn()
	testkit.Must(t, err)
	testkit.Must(t, socket.Control(func(fd uintptr) {
		on, _ := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE)
		idle, _ := syscall.GetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE)
		if on == 0 || idle != 15 {
			t.Errorf("SO_KEEPALIVE is %d, and TCP_KEEPIDLE %d", on, idle)
		}
	}))
}
