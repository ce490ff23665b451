package server

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/slipway-k8s/slipway"
)

const scrapeLimit = 3 * time.Second

// metricPhases are all of CKE's, also those that Slipway never enters, since alerts select them by name.
var metricPhases = []slipway.Phase{
	"upgrade-aborted", "upgrade", slipway.PhaseRivers, slipway.PhaseEtcdBootAborted, slipway.PhaseEtcdBoot, slipway.PhaseEtcdStart,
	slipway.PhaseEtcdWait, slipway.PhaseK8sStart, slipway.PhaseEtcdMaintain, slipway.PhaseK8sMaintain, slipway.PhaseStopCP,
	slipway.PhaseUncordonNodes, slipway.PhaseRepairMachines, slipway.PhaseRebootNodes, slipway.PhaseCompleted,
}

var (
	leaderMetric    = prometheus.NewDesc("cke_leader", "1 if this instance is the leader, else 0.", nil, nil)
	phaseMetric     = prometheus.NewDesc("cke_operation_phase", "1 for the phase that the controller is in, else 0.", []string{"phase"}, nil)
	phaseTimeMetric = prometheus.NewDesc("cke_operation_phase_timestamp_seconds", "Unix time of the last pass that reached a decision.", nil, nil)
)

func (a API) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), leaderCollector{a})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// leaderCollector reads the published status at each scrape, so that it agrees with `ckecli status`.
type leaderCollector struct{ API }

func (leaderCollector) Describe(out chan<- *prometheus.Desc) {
	out <- leaderMetric
	out <- phaseMetric
	out <- phaseTimeMetric
	for _, desc := range queueMetrics {
		out <- desc
	}
}

func (c leaderCollector) Collect(out chan<- prometheus.Metric) {
	leading := c.Leading()
	out <- flagMetric(leaderMetric, leading)
	if !leading {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeLimit)
	defer cancel()
	if st, err := c.Store.ReadState(ctx); err == nil && st.Cluster != nil {
		collectQueues(out, st)
	}
	status, err := c.Store.ServerStatus(ctx)
	if err != nil {
		return // No decision yet, or no store: an absent series is truer than an old one.
	}
	for _, phase := range metricPhases {
		out <- flagMetric(phaseMetric, phase == status.Phase, string(phase))
	}
	out <- prometheus.MustNewConstMetric(phaseTimeMetric, prometheus.GaugeValue, float64(status.Timestamp.Unix()))
}

func flagMetric(desc *prometheus.Desc, set bool, labels ...string) prometheus.Metric {
	var value float64
	if set {
		value = 1
	}
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}
