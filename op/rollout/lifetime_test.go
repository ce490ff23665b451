package rollout

import (
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/plan"
)

func TestWhenACertificateIsRenewed(t *testing.T) {
	const day, never = 24 * time.Hour, 0
	signed := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		lifetime               string
		granted, caLasts, want time.Duration
		note                   string
	}{
		"five minutes":        {"5m", 5 * time.Minute, 900 * day, 200 * time.Second, ""},
		"cut short by Vault":  {"", 30 * day, 900 * day, 20 * day, ""},
		"lengthened":          {"90d", 3 * time.Hour, 900 * day, 2 * time.Hour, ""},
		"a little shortened":  {"30m", time.Hour, 900 * day, 50 * time.Minute, ""},
		"ends with its CA":    {"", 600 * day, 600 * day, never, ""},
		"Vault's CA is old":   {"", 100*day - time.Hour, 100 * day, never, "deferred"},
		"the CA is nearly up": {"", 29 * day, 29 * day, never, "problem"},
	} {
		t.Run(name, func(t *testing.T) {
			r := &rollout{
				View: &plan.View{Input: plan.Input{Now: signed}, Cluster: &slipway.Cluster{Certificates: slipway.Certificates{Lifetime: c.lifetime}}},
				plan: &plan.Plan{}, caEnds: map[service.CA]time.Time{service.CAServer: signed.Add(c.caLasts)},
			}
			have := service.CertificateStatus{Path: "/pki/server", NotBefore: signed.Add(-service.Backdating), NotAfter: signed.Add(c.granted)}
			installed := target{Spec: &service.Spec{Certificates: []service.Certificate{{Path: have.Path, CA: service.CAServer}}}}
			r.describeCertificates(&slot{have: service.Status{Certificates: []service.CertificateStatus{have}}}, installed, &slipway.ServiceStatus{})

			var scheduler plan.Scheduler
			scheduler.Admit(r.plan, signed)
			if wake, found := scheduler.NextRetry(signed); found != (c.want != never) || found && wake.Sub(signed) != c.want {
				t.Errorf("the loop wakes at %s (%t), and should after %s", wake, found, c.want)
			}
			var note string
			for _, o := range r.plan.Operations {
				if o.Deferred {
					note += "deferred"
				} else if strings.Contains(o.Problem, "rotate ca") {
					note += "problem"
				}
			}
			if note != c.note {
				t.Errorf("the plan is %+v", r.plan.Operations)
			}
		})
	}
}
