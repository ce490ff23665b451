package standin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink"
)

// subnet begins at the first node. On the loopback device, all its addresses are local.
var subnet = netip.MustParsePrefix("10.64.0.1/16")

// Network is a namespace with only a loopback device, so nothing in it can reach another machine.
// One thread is inside, and makes the sockets and processes that belong there.
type Network struct {
	jobs   chan func()
	closed chan struct{}
}

func newNetwork() (*Network, error) {
	n := &Network{jobs: make(chan func()), closed: make(chan struct{})}
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		for {
			select {
			case job := <-n.jobs:
				job()
			case <-n.closed:
				return
			}
		}
	}()
	if err := n.Do(enterNamespace); err != nil {
		n.close()
		return nil, fmt.Errorf("make a network namespace, which takes root: %w", err)
	}
	return n, nil
}

func enterNamespace() error {
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		return err
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	address, err := netlink.ParseAddr(subnet.String())
	if err != nil {
		return err
	}
	return errors.Join(netlink.LinkSetUp(loopback), netlink.AddrAdd(loopback, address))
}

// Do runs a short job inside the namespace.
func (n *Network) Do(job func() error) error {
	done := make(chan error, 1)
	select {
	case n.jobs <- func() { done <- job() }:
		return <-done
	case <-n.closed:
		return net.ErrClosed
	}
}

// Dial connects to a literal address inside the namespace.
func (n *Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Start starts a process inside the namespace. It dies with the benchmark, and Ctrl-C leaves it to be stopped in order.
func (n *Network) Start(command *exec.Cmd) error {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return n.Do(command.Start)
}

func (n *Network) close() { close(n.closed) }
