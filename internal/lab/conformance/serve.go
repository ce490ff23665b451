package conformance

import (
	"context"
	"net/http"
	"time"

	"github.com/slipway-k8s/slipway/internal/lab"
)

// serve answers on the lab's network until stop is called.
func serve(ctx context.Context, l *lab.Lab, handler http.Handler) (url string, stop func(), err error) {
	listener, err := l.Listen(ctx, l.Hosts[0].Name)
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String(), func() { _ = server.Close() }, nil
}
