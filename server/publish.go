package server

import (
	"context"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/store"
)

const (
	// reportRest is how many times as long as a large report took to publish the next one waits, within these bounds.
	reportRest      = 10
	leastReportRest = time.Second
	mostReportRest  = 10 * time.Second
)

// gist is what commands act on in a report. A change of it is never held back.
type gist struct {
	generation, refresh int64
	converged, paused   bool
	moving, failed      bool
	// settling matters only where nothing moves.
	settling bool
}

func gistOf(r store.Report) gist {
	g := gist{generation: r.Status.ObservedGeneration, refresh: r.Refresh, converged: r.Status.Converged, paused: r.Status.Paused}
	for i := range r.Status.Plan {
		switch d := &r.Status.Plan[i]; {
		case !d.Outstanding():
		case d.State == slipway.DifferenceFailed:
			g.failed = true
		case d.State != slipway.DifferenceWaiting:
			g.moving = true
		case d.Settling:
			g.settling = true
		}
	}
	g.settling = g.settling && !g.moving
	return g
}

// reportPace keeps a fleet's reports from taking the controller's time and filling the store.
type reportPace struct {
	last gist
	next time.Time
}

// delay is how long a report must wait.
func (p *reportPace) delay(r store.Report, now time.Time) time.Duration {
	if !r.InParts() || gistOf(r) != p.last {
		return 0
	}
	return max(p.next.Sub(now), 0)
}

func (p *reportPace) published(r store.Report, began, ended time.Time) {
	p.last, p.next = gistOf(r), ended.Add(min(max(reportRest*ended.Sub(began), leastReportRest), mostReportRest))
}

// publish returns how long the loop may sleep for the sake of a report that it has held back.
func (c *controller) publish(ctx context.Context, status slipway.ClusterStatus, at time.Time) (time.Duration, error) {
	report, began := store.Report{Status: status, Refresh: c.refreshed, Interval: c.Interval}, time.Now()
	if delay := c.pace.delay(report, began); delay > 0 {
		return delay, nil
	}
	err := c.leader.PublishStatus(ctx, slipway.ServerStatus{Phase: status.Phase, Timestamp: at.UTC()}, report)
	if err == nil {
		c.pace.published(report, began, time.Now())
	}
	return c.Interval, err
}
