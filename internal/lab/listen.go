package lab

import (
	"context"
	"net"
)

// Listen opens a TCP port that a host reaches at its gateway, for a test to play a server on the lab's network.
func (l *Lab) Listen(ctx context.Context, host string) (net.Listener, error) {
	h, err := l.Host(host)
	if err != nil {
		return nil, err
	}
	keeper, err := l.ask(ctx, request{Verb: verbFind})
	if err != nil {
		return nil, err
	}
	var listener net.Listener
	done := make(chan error)
	go func() {
		done <- inNetworkOf(keeper, func() (err error) {
			listener, err = new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(h.Gateway().String(), "0"))
			return err
		})
	}()
	err = <-done
	return listener, err
}
