// Package serving is the daemon's HTTP server: its listeners, TLS, limits, and who may see the dashboard.
//
// Only the open routes answer without a login, and no limit on the others holds up /health. A login is taken only
// over TLS or from this machine, and none reaches the log. What the cluster cannot confirm is refused, but a ticket,
// which only the owner of the state folder can make, needs no cluster. A refusal says nothing about the cluster.
package serving

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/config"
)

const (
	// dashboardPath is where the dashboard is mounted, and what the cluster is asked to allow.
	dashboardPath = "/dashboard/"
	// folderName is this package's part of the state folder.
	folderName     = "serving"
	maxHeaderBytes = 64 << 10
	// openWriteLimit frees a connection whose client never reads. The limited routes set their own.
	openWriteLimit = 5 * time.Minute
	// stopGrace is how long requests have to end.
	stopGrace = 500 * time.Millisecond
)

// Options are a Server's settings, and its ties to the rest of the program.
type Options struct {
	config.Serving
	// Address has the open routes, and the dashboard unless that has a BindAddress.
	Address  string
	StateDir string
	// Open answers every path outside the dashboard. Dashboard gets its paths without the prefix.
	Open, Dashboard http.Handler
	Cluster         Cluster
	// NameRequest gives a request the ID that its log line and its error reply carry.
	NameRequest func(*http.Request) string
	Log         *slog.Logger

	now         func() time.Time
	mostWaiting int
}

// Server holds its ports from Listen until Serve returns.
type Server struct {
	options Options
	tls     *tls.Config
	guard   *guard
	// open and dashboard are the same, unless there is a BindAddress.
	open, dashboard net.Listener
	withdraw        func()
}

// Listen takes the ports, reads the certificates, and makes the daemon known to Find. The caller must go on to Serve.
func Listen(o Options) (*Server, error) {
	if o.now == nil {
		o.now = time.Now
	}
	o.Serving, o.mostWaiting = o.WithDefaults(), cmp.Or(o.mostWaiting, mostWaiting)
	s := &Server{options: o, withdraw: func() {}}
	if err := s.bind(); err != nil {
		return nil, err
	}
	if err := s.prepare(); err != nil {
		_, _ = s.open.Close(), s.dashboard.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) bind() (err error) {
	o := s.options
	network := o.BindNetwork
	if o.BindAddress != "" {
		network = "tcp"
	}
	if s.open, err = net.Listen(network, o.Address); err != nil {
		return fmt.Errorf("serve the HTTP API: %w; choose another address with --http", err)
	}
	if s.dashboard = s.open; o.BindAddress == "" {
		return nil
	}
	if s.dashboard, err = net.Listen(o.BindNetwork, o.BindAddress); err != nil {
		_ = s.open.Close()
		return fmt.Errorf("serve the dashboard: %w; choose another serving.bind-address in config.yml, which must differ from --http", err)
	}
	return nil
}

func (s *Server) prepare() error {
	o := s.options
	address := s.localAddress()
	certificates, err := loadCertificates(o, address.Addr())
	if err != nil {
		return err
	}
	access, err := newAccess(o)
	if err != nil {
		return err
	}
	s.tls = &tls.Config{
		GetCertificate: certificates.choose, MinVersion: o.MinTLSVersion, CipherSuites: o.CipherSuites, NextProtos: []string{"http/1.1"},
	}
	if !o.AuthenticationDisabled {
		// It is verified at each request, so that the open routes need no store, and an old connection keeps no expired login.
		s.tls.ClientAuth = tls.RequestClientCert
	}
	s.guard = newGuard(o, access)
	self := Daemon{Version: noticeVersion, Address: address, Started: o.now(), Secret: s.guard.tickets.secret}
	if withdraw, err := announce(folder(o.StateDir), self); err != nil {
		// With an external store, a daemon may have no folder that it can write.
		o.Log.Warn("`ckecli dashboard` will not find this daemon", "error", err)
	} else {
		s.withdraw = withdraw
	}
	return nil
}

func folder(stateDir string) string { return filepath.Join(stateDir, folderName) }

// Address is where the open routes are served.
func (s *Server) Address() net.Addr { return s.open.Addr() }

// DashboardAddress is where the dashboard is served.
func (s *Server) DashboardAddress() net.Addr { return s.dashboard.Addr() }

// localAddress is where a program on this machine finds the dashboard.
func (s *Server) localAddress() netip.AddrPort {
	bound := s.dashboard.Addr().(*net.TCPAddr).AddrPort()
	ip := bound.Addr().Unmap()
	switch {
	case !ip.IsUnspecified():
	case s.options.BindNetwork == "tcp6":
		ip = netip.IPv6Loopback()
	default:
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.AddrPortFrom(ip, bound.Port())
}

// Serve answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context) {
	o := s.options
	// Each has places of its own, so that a crowd at the dashboard costs no scrape.
	metrics, dashboard := limit(o.Serving, o.Open), limit(o.Serving, s.guard)
	routes := func(withDashboard bool) http.Handler {
		return observe(o, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			guestOf(r.Context()).wait() // Its wait starts anew with each request.
			switch {
			case r.URL.Path == "/metrics":
				metrics.ServeHTTP(w, r)
			case withDashboard && strings.HasPrefix(r.URL.Path+"/", dashboardPath):
				dashboard.ServeHTTP(w, r)
			default:
				o.Open.ServeHTTP(w, r)
			}
		}))
	}
	var serving sync.WaitGroup
	serving.Go(func() { s.serveOn(ctx, s.dashboard, routes(true)) })
	if s.open != s.dashboard {
		serving.Go(func() { s.serveOn(ctx, s.open, routes(false)) })
	}
	<-ctx.Done()
	s.withdraw()
	serving.Wait()
}

func (s *Server) serveOn(ctx context.Context, listener net.Listener, routes http.Handler) {
	o := s.options
	web := &http.Server{
		Handler: routes, BaseContext: func(net.Listener) context.Context { return ctx }, ConnContext: withGuest, ErrorLog: errorLog(o.Log),
		ReadTimeout: o.HeaderTimeout, WriteTimeout: openWriteLimit, IdleTimeout: o.IdleTimeout, MaxHeaderBytes: maxHeaderBytes,
	}
	listener = sniff(listener, &lobby{most: o.mostWaiting}, s.tls, o.HeaderTimeout, o.Log)
	var serving sync.WaitGroup
	serving.Go(func() { _ = web.Serve(listener) }) // It ends only when it is shut down.
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	if web.Shutdown(grace) != nil {
		_ = web.Close()
	}
	serving.Wait()
}
