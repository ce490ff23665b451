package serving

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slipway-k8s/slipway/internal/config"
)

// lastWordLimit is how long a request that ran out of time has to say so.
const lastWordLimit = time.Second

type requestIDKey struct{}

// ReplyError answers with the JSON that every route gives for a failure.
func ReplyError(w http.ResponseWriter, r *http.Request, status int, message string) {
	id, _ := r.Context().Value(requestIDKey{}).(string)
	ReplyJSON(w, status, struct {
		Error     string `json:"error"`
		RequestID string `json:"request_id"`
		Status    int    `json:"status"`
	}{message, id, status})
}

// ReplyJSON answers a request with body.
func ReplyJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

// observe names each request and logs it, without the query, where a ticket travels.
func observe(o Options, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began, id, reply := time.Now(), o.NameRequest(r), &statusWriter{ResponseWriter: w}
		next.ServeHTTP(reply, r.WithContext(context.WithValue(r.Context(), requestIDKey{}, id)))
		o.Log.Debug("request", "method", r.Method, "path", r.URL.Path, "status", cmp.Or(reply.status, http.StatusOK),
			"peer", r.RemoteAddr, "tls", r.TLS != nil, "took", time.Since(began).Round(time.Microsecond), "request_id", id)
	})
}

// limit bounds how many requests next has at once, and how long each may take.
func limit(settings config.Serving, next http.Handler) http.Handler {
	var inFlight atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer inFlight.Add(-1)
		if n := inFlight.Add(1); settings.MaxRequestsInFlight != config.NoLimit && n > int64(settings.MaxRequestsInFlight) {
			w.Header().Set("Retry-After", "1")
			ReplyError(w, r, http.StatusTooManyRequests, "too many requests are in flight; try again")
			return
		}
		conn := guestOf(r.Context())
		conn.sit()
		defer conn.wait()
		var writeBy time.Time
		if settings.RequestTimeout != config.NoLimit {
			ctx, cancel := context.WithTimeout(r.Context(), settings.RequestTimeout)
			defer cancel()
			r, writeBy = r.WithContext(ctx), time.Now().Add(settings.RequestTimeout).Add(lastWordLimit)
		}
		_ = http.NewResponseController(w).SetWriteDeadline(writeBy) // It fails only if the client has gone.
		reply := &statusWriter{ResponseWriter: w}
		next.ServeHTTP(reply, r)
		if reply.status == 0 && errors.Is(r.Context().Err(), context.DeadlineExceeded) {
			ReplyError(w, r, http.StatusGatewayTimeout, "the request took longer than "+settings.RequestTimeout.String())
		}
	})
}

// statusWriter remembers the status, which is 0 until the reply has begun.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = cmp.Or(w.status, status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(p []byte) (int, error) {
	w.status = cmp.Or(w.status, http.StatusOK)
	return w.ResponseWriter.Write(p)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func errorLog(to *slog.Logger) *log.Logger { return log.New(errorWriter{to}, "", 0) }

// errorWriter takes net/http's complaints. Any stranger can fail a handshake, so that is no error of the daemon.
type errorWriter struct{ log *slog.Logger }

func (w errorWriter) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.HasPrefix(text, "http: TLS handshake error") {
		w.log.Debug(text)
	} else {
		w.log.Error(text)
	}
	return len(line), nil
}
