package server

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/op/plan"
)

// DefaultStuckAfter is well above the deadlines of all that a pass can wait for.
const DefaultStuckAfter = 3 * time.Minute

// Monitor is what the loop tells the HTTP API and the watchdog. It is safe for concurrent use.
type Monitor struct {
	stuckAfter   time.Duration
	passTime     prometheus.Histogram
	passFailures prometheus.Counter
	operations   *prometheus.CounterVec
	// mirror is nil while no loop runs.
	mirror atomic.Pointer[store.Mirror]

	mu sync.Mutex
	// due is when the loop's present work began, or its sleep ends. It is zero while no loop runs.
	due time.Time
	// status is nil unless the last pass reached a decision.
	status *slipway.ClusterStatus
	// decidedAt is the Unix time of the last pass that did, or 0. It means nothing until a pass has ended.
	decidedAt int64
	passed    bool
	sabakan   sabakanRuns
}

// NewMonitor returns a monitor that calls the loop stuck once it is that late.
func NewMonitor(stuckAfter time.Duration) *Monitor {
	return &Monitor{
		stuckAfter: stuckAfter,
		passTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "cke_pass_duration_seconds", Help: "Time to observe, decide and publish the status. Operations run outside it.",
			Buckets: []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30},
		}),
		passFailures: prometheus.NewCounter(prometheus.CounterOpts{Name: "cke_pass_failures_total", Help: "Passes that ended in an error."}),
		operations: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "cke_operations_total", Help: "Operations that have ended, by name and result.",
		}, []string{"operation", "result"}),
	}
}

// Stuck reports whether the loop is overdue. Operations run beside the loop, so a long one does not count.
func (m *Monitor) Stuck() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.due.IsZero() && time.Since(m.due) > m.stuckAfter
}

func (m *Monitor) expectAt(due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.due = due
}

func (m *Monitor) decided(status *slipway.ClusterStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status, m.passed = status, true
	if status != nil {
		m.decidedAt = time.Now().Unix()
	}
}

// lastDecision goes by the published time only until the first pass, since passes that decide nothing publish too.
func (m *Monitor) lastDecision(published time.Time) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.passed {
		return published.Unix()
	}
	return m.decidedAt
}

func (m *Monitor) passEnded(began time.Time, err error) {
	m.passTime.Observe(time.Since(began).Seconds())
	if err != nil {
		m.passFailures.Inc()
	}
}

// operationBegan returns the function that counts the end. The series start at 0 now, or a rate would miss the first failure.
func (m *Monitor) operationBegan(name string) (ended func(error)) {
	completed, failed := m.operations.WithLabelValues(name, "completed"), m.operations.WithLabelValues(name, "failed")
	return func(err error) {
		if err == nil {
			completed.Inc()
		} else if !errors.Is(err, plan.ErrStale) && !plan.IsPatient(err) {
			failed.Inc()
		}
	}
}
