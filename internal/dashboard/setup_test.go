package dashboard

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// site is a dashboard on a real store, in which the test plays the leader.
type site struct {
	testing.TB
	*handler
	store   *store.Store
	leader  *store.Leadership
	cluster *slipway.Cluster
	// ahead is added to the daemon's clock, which otherwise stands still, so that no status ages on a slow machine.
	ahead atomic.Int64
}

func newSite(t testing.TB) *site {
	st, err := store.Open(t.Context(), config.Config{StateDir: t.TempDir(), Prefix: config.DefaultPrefix})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, st.Close()) })
	s := &site{TB: t, store: st, handler: newHandler(newSource(st))}
	s.source.rest = func(time.Duration) time.Duration { return 0 }
	s.source.patience = time.Hour
	began := time.Now().Round(0)
	s.source.now = func() time.Time { return began.Add(time.Duration(s.ahead.Load())) }
	return s
}

// newHealthySite has a converged cluster of so many nodes.
func newHealthySite(t testing.TB, size int) *site {
	s := newSite(t)
	s.put(sampleCluster(size))
	s.lead()
	testkit.Must(t, s.leader.Record(t.Context(), state.PutTrust(sampleTrust(t, 10*year))))
	s.publish(healthy(s.cluster))
	return s
}

func (s *site) put(c *slipway.Cluster) {
	_, _, err := s.store.PutCluster(s.Context(), c, store.PutOptions{Author: "test"})
	testkit.Must(s, err)
	s.cluster = c
}

func (s *site) lead() {
	var err error
	s.leader, err = s.store.Campaign(s.Context(), "control-1", time.Hour)
	testkit.Must(s, err)
}

func (s *site) publish(status *sample) {
	s.publishAt(s.source.now(), store.Report{Status: status.ClusterStatus})
}

func (s *site) publishAt(at time.Time, report store.Report) {
	testkit.Must(s, s.leader.PublishStatus(s.Context(), slipway.ServerStatus{Timestamp: at}, report))
}

func (s *site) record(r slipway.Record) { testkit.Must(s, s.leader.BeginRecord(s.Context(), &r)) }

func (s *site) enqueue(add func(*state.State) []state.Swap) {
	testkit.Must(s, s.store.Enqueue(s.Context(), func(st *state.State) ([]state.Swap, error) { return add(st), nil }))
}

// ask takes headers as pairs of a name and a value.
func (s *site) ask(method, path string, headers ...string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	s.ServeHTTP(answer, request)
	return answer
}

func (s *site) get(path string, headers ...string) *httptest.ResponseRecorder {
	return s.ask(http.MethodGet, path, headers...)
}
