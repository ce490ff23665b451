package server

import (
	"net/http"

	"github.com/slipway-k8s/slipway/internal/serving"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/version"
)

// API serves /version, /health and /metrics as CKE does. Every instance serves it, leader or not.
type API struct {
	Store *store.Store
	// Monitor is the one in the loop's Options.
	Monitor *Monitor
	// Leading reports whether this instance is the leader.
	Leading func() bool
}

// Handler returns the handler of all paths outside the dashboard.
func (a API) Handler() http.Handler {
	metrics := a.metricsHandler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch get := r.Method == http.MethodGet; {
		case r.URL.Path == "/metrics":
			metrics.ServeHTTP(w, r)
		case get && r.URL.Path == "/version":
			serving.ReplyJSON(w, http.StatusOK, versionReply{version.Version})
		case get && r.URL.Path == "/health":
			if a.Monitor.Stuck() || a.Store.Health(r.Context()) != nil {
				serving.ReplyJSON(w, http.StatusInternalServerError, healthReply{"unhealthy"})
				return
			}
			serving.ReplyJSON(w, http.StatusOK, healthReply{"healthy"})
		default:
			serving.ReplyError(w, r, http.StatusNotFound, "requested resource is not found")
		}
	})
}

type versionReply struct {
	Version string `json:"version"`
}

type healthReply struct {
	Health string `json:"health"`
}
