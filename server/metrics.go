package server

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/state"
)

const scrapeLimit = 3 * time.Second

// metricPhases are all of CKE's, also those that Slipway never enters, since alerts select them by name.
var metricPhases = []slipway.Phase{
	"upgrade-aborted", "upgrade", slipway.PhaseRivers, slipway.PhaseEtcdBootAborted, slipway.PhaseEtcdBoot, slipway.PhaseEtcdStart,
	slipway.PhaseEtcdWait, slipway.PhaseK8sStart, slipway.PhaseEtcdMaintain, slipway.PhaseK8sMaintain, slipway.PhaseStopCP,
	slipway.PhaseUncordonNodes, slipway.PhaseRepairMachines, slipway.PhaseRebootNodes, slipway.PhaseCompleted,
}

var (
	leaderMetric    = gauge("cke_leader", "1 if this instance is the leader, else 0.")
	stuckMetric     = gauge("cke_loop_stuck", "1 if the loop is overdue by more than --stuck-after.")
	phaseMetric     = gauge("cke_operation_phase", "1 for the phase that the controller is in, else 0.", "phase")
	phaseTimeMetric = gauge("cke_operation_phase_timestamp_seconds", "Unix time of the last pass that reached a decision.")
)

func (a API) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), leaderCollector{a})
	// One series that comes twice, as from two etcd members at one address, must not cost all the others.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// leaderCollector goes by the store, so that it agrees with ckecli.
type leaderCollector struct{ API }

// Describe names nothing, since the families come and go with the leadership.
func (leaderCollector) Describe(chan<- *prometheus.Desc) {}

func (c leaderCollector) Collect(out chan<- prometheus.Metric) {
	leading := c.Leading()
	out <- flagMetric(leaderMetric, leading)
	if !leading {
		return
	}
	m := c.Monitor
	out <- flagMetric(stuckMetric, m.Stuck())
	m.passTime.Collect(out)
	m.passFailures.Collect(out)
	m.operations.Collect(out)
	m.mu.Lock()
	decided, sabakan := m.status, m.sabakan
	m.mu.Unlock()
	if decided != nil {
		collectCluster(out, decided)
	}

	ctx, cancel := context.WithTimeout(context.Background(), scrapeLimit)
	defer cancel()
	status, statusErr := c.Store.ServerStatus(ctx)
	if st, err := c.readState(ctx, statusErr == nil); err == nil && st.Cluster != nil {
		collectQueues(out, st)
		collectAuthorities(out, st.Trust)
	}
	if disabled, err := c.Store.SabakanDisabled(ctx); err == nil && !disabled {
		sabakan.collect(out)
	}
	if statusErr != nil {
		return // No decision yet, or no store: an absent series is truer than an old one.
	}
	for _, phase := range metricPhases {
		out <- flagMetric(phaseMetric, phase == status.Phase, string(phase))
	}
	out <- numberMetric(phaseTimeMetric, m.lastDecision(status.Timestamp))
}

// readState spares reading the whole store, but only if that has just answered: the mirror outlasts an outage.
func (c leaderCollector) readState(ctx context.Context, storeAnswers bool) (*state.State, error) {
	if mirror := c.Monitor.mirror.Load(); mirror != nil && storeAnswers {
		return mirror.State()
	}
	return c.Store.ReadState(ctx)
}

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

func numberMetric[N int | int64](desc *prometheus.Desc, value N, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func flagMetric(desc *prometheus.Desc, set bool, labels ...string) prometheus.Metric {
	if set {
		return numberMetric(desc, 1, labels...)
	}
	return numberMetric(desc, 0, labels...)
}
