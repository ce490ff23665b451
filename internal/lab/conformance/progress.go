package conformance

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// progressHandler takes each result as the suite posts it. Its report comes only at the end.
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
