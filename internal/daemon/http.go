package daemon

import (
	"cmp"
	"context"
	"net/http"

	"github.com/cybozu-go/well"

	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/dashboard"
	"github.com/slipway-k8s/slipway/internal/serving"
	"github.com/slipway-k8s/slipway/internal/version"
	"github.com/slipway-k8s/slipway/server"
)

// serveHTTP returns once the ports are open. It does without well's HTTP server, which logs queries,
// and does not tell a handler that its client has gone.
func (d *daemon) serveHTTP(ctx context.Context, cfg config.Config, options server.Options) error {
	if cfg.Serving.AuthenticationDisabled {
		d.logger.Warn("authentication is disabled, so whoever reaches the dashboard is system:anonymous")
	}
	if cfg.Serving.AuthorizationDisabled {
		d.logger.Warn("authorization is disabled, so the dashboard asks for no role")
	}
	ids := well.NewIDGenerator()
	web, err := serving.Listen(serving.Options{
		Serving: cfg.Serving, Address: d.http, StateDir: cfg.StateDir, Log: d.logger,
		Open:        server.API{Store: options.Store, Monitor: d.monitor, Leading: d.leading.Load}.Handler(),
		Dashboard:   dashboard.New(options.Store),
		Cluster:     server.NewDelegate(ctx, options),
		NameRequest: func(r *http.Request) string { return cmp.Or(r.Header.Get(well.RequestIDHeader()), ids.Generate()) },
	})
	if err != nil {
		return err
	}
	d.logger.Info("serving", "address", web.Address().String(), "dashboard", web.DashboardAddress().String(), "version", version.Version)
	well.Go(func(ctx context.Context) error {
		web.Serve(ctx)
		return nil
	})
	return nil
}
