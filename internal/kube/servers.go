package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	serverPort   = 6443
	connectLimit = 5 * time.Second
)

// servers sends each request to the first API server that takes it, and puts one that fails last.
type servers struct {
	options Options

	mu   sync.Mutex
	list []*server
}

type server struct {
	address   string
	transport *http.Transport
	// drop closes the server's connections, busy or not.
	drop context.CancelFunc
}

// connectError is a failure before any of the request was sent.
type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

// certificateError is a failure of Options.TLS.
type certificateError struct{ error }

func (e certificateError) Unwrap() error { return e.error }

func (s *servers) set(addresses []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = slices.DeleteFunc(s.list, func(old *server) bool {
		gone := !slices.Contains(addresses, old.address)
		if gone {
			old.drop()
		}
		return gone
	})
	for _, address := range addresses {
		if !slices.ContainsFunc(s.list, func(old *server) bool { return old.address == address }) {
			s.list = append(s.list, s.newServer(address))
		}
	}
}

func (s *servers) newServer(address string) *server {
	listed, drop := context.WithCancel(context.Background())
	return &server{address: address, drop: drop, transport: &http.Transport{
		DialTLSContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := s.connect(listed, address, "h2")
			if err != nil {
				return nil, connectError{fmt.Errorf("connect to the API server on %s: %w", address, err)}
			}
			return conn, nil
		},
		ForceAttemptHTTP2: true,
		// The watches start together, and should share one handshake.
		MaxConnsPerHost:    1,
		DisableCompression: true,
		// Only a ping tells a quiet watch from a dead one.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 2 * time.Second, PingTimeout: 5 * time.Second},
	}}
}

// connect makes a connection that lasts no longer than listed.
func (s *servers) connect(listed context.Context, address, protocol string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(listed, connectLimit)
	defer cancel()
	config, err := s.options.TLS(ctx)
	if err != nil {
		return nil, certificateError{fmt.Errorf("no client certificate: %w", err)}
	}
	config = config.Clone()
	config.NextProtos = []string{protocol}
	if config.ServerName == "" {
		config.ServerName = "localhost"
	}
	tunnel, err := s.options.Dial(ctx, address, serverPort)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(&boundConn{tunnel, context.AfterFunc(listed, func() {
		// Closing a tunnel may only close its sending half, which would leave readers waiting.
		_ = tunnel.SetDeadline(time.Now())
		_ = tunnel.Close()
	})}, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// boundConn is closed when a context ends, and lets go of the context if it is closed first.
type boundConn struct {
	net.Conn
	release func() bool
}

func (c *boundConn) Close() error {
	c.release()
	return c.Conn.Close()
}

func (s *servers) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	candidates := slices.Clone(s.list)
	s.mu.Unlock()

	if request.Body != nil {
		defer func() { _ = request.Body.Close() }()
	}
	err := errNoServer
	for _, candidate := range candidates {
		attempt := request.Clone(request.Context())
		attempt.Header.Set("User-Agent", fieldManager)
		if request.GetBody != nil {
			if attempt.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		var response *http.Response
		if response, err = candidate.transport.RoundTrip(attempt); err == nil {
			if response.StatusCode == http.StatusUnauthorized {
				s.renew(candidate)
			}
			return response, nil
		}
		if errors.Is(request.Context().Err(), context.Canceled) {
			break
		}
		s.demote(candidate)
		// A write that may have arrived is the caller's to repeat.
		unsent := errors.As(err, new(connectError)) && (request.Body == nil || request.GetBody != nil)
		if request.Context().Err() != nil || request.Method != http.MethodGet && !unsent {
			break
		}
	}
	return nil, err
}

// renew makes later requests to a server shake hands again, since the certificate of an old connection may have expired.
func (s *servers) renew(refusing *server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.list, refusing); i >= 0 {
		s.list[i] = s.newServer(refusing.address)
		time.AfterFunc(connectLimit, refusing.drop) // The refusal has yet to be read.
	}
}

func (s *servers) demote(failed *server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.list, failed); i >= 0 {
		s.list = append(slices.Delete(s.list, i, i+1), failed)
	}
}
