package conformance

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slipway-k8s/slipway/internal/lab"
)

// followProgress serves the URL to which the suite posts each result at once. Its report comes only at the end.
func (r *run) followProgress(ctx context.Context, l *lab.Lab, b batch) (url string, stop func(), err error) {
	listener, err := l.Listen(ctx, l.Hosts[0].Name)
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: r.progressHandler(b), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String(), func() { _ = server.Close() }, nil
}

func (r *run) progressHandler(b batch) http.HandlerFunc {
	var mu sync.Mutex
	seen, began := map[string]bool{}, time.Now()
	return func(w http.ResponseWriter, request *http.Request) {
		var update struct{ Msg string }
		if err := json.NewDecoder(request.Body).Decode(&update); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		verdict, name, _ := strings.Cut(update.Msg, " ")
		result := state(strings.ToLower(verdict))
		mu.Lock()
		defer mu.Unlock()
		if result != passed && result != failed || seen[name] || !slices.Contains(b.tests, name) {
			return
		}
		seen[name] = true
		r.say("%7s %3d/%d %s %s", time.Since(began).Round(time.Second), len(seen), len(b.tests), result, name)
		if err := r.results.record(map[string]outcome{name: {State: result}}); err != nil {
			r.say("warning: %v", err)
		}
	}
}
