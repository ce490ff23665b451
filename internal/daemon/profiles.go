package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"time"
)

func isLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

// serveProfiles has a listener of its own, since that of the HTTP API is open to the network.
func (d *daemon) serveProfiles(ctx context.Context) error {
	if d.pprof == "" {
		return nil
	}
	listener, err := net.Listen("tcp", d.pprof)
	if err != nil {
		return fmt.Errorf("serve profiles: %w; choose another address with --pprof", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /debug/pprof/", pprof.Index)
	routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	profiles := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = profiles.Close() })
	go func() { _ = profiles.Serve(listener) }() // The cluster does not depend on it.
	d.logger.Info("serving profiles", "address", listener.Addr().String())
	return nil
}
