package testkit

import (
	"context"
	"net"
	"os/exec"
)

// Network is where a test's server runs, such as a lab.
type Network interface {
	Command(ctx context.Context, name string, args ...string) *exec.Cmd
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// ThisMachine is the Network of the test itself.
type ThisMachine struct{ net.Dialer }

// Command implements Network.
func (*ThisMachine) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, name, args...)
}
