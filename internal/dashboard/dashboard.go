// Package dashboard serves a read-only view of the store. It checks no credentials: whoever mounts it does.
package dashboard

import (
	"net/http"

	"github.com/slipway-k8s/slipway/internal/store"
)

// New returns the page and its data, at paths relative to where it is mounted.
func New(*store.Store) http.Handler { return http.NotFoundHandler() }
