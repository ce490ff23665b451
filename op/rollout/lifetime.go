package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
)

const (
	// slowReload covers two of the five-minute polls by which Kubernetes' clients find a new certificate.
	slowReload = 10 * time.Minute
	// caMargin is how close to its CA's end a certificate is as long as it can be. Vault's stop an hour short of it.
	caMargin = time.Hour + time.Minute
	// caAlarm is how long before its end a CA needs a person.
	caAlarm = 30 * 24 * time.Hour
)

// renewAt is when a certificate has a third of its life left. It is zero if a new one would last no longer.
func (r *rollout) renewAt(ca service.CA, have service.CertificateStatus) time.Time {
	if end := r.caEnd(ca); !end.IsZero() && have.NotAfter.After(end.Add(-caMargin)) {
		return time.Time{}
	}
	// The life is the certificate's own, since Vault may have granted less than was asked for.
	life := have.NotAfter.Sub(have.NotBefore)
	if life > service.Backdating {
		life -= service.Backdating
	}
	return have.NotAfter.Add(-min(life, r.Cluster.CertificateLifetime()) / 3)
}

// outlasts reports whether a certificate dates from a longer lifetime. The signer's clock may be ahead of ours.
func (r *rollout) outlasts(have service.CertificateStatus) bool {
	return have.NotAfter.Sub(r.Now) > r.Cluster.CertificateLifetime()+service.Backdating
}

// parsedEnds spares each pass the parsing of the same few certificates.
var parsedEnds parts.Memo[time.Time]

// caEnd is zero if the CA's certificate cannot be read.
func (r *rollout) caEnd(name service.CA) time.Time {
	if _, known := r.caEnds[name]; !known {
		ca := r.State.Trust.CAs[name]
		r.caEnds[name] = parsedEnds.Get(ca.KeyID+ca.PEM, func() (end time.Time) {
			if certificate := pki.SigningCertificate(ca); certificate != nil {
				end = certificate.NotAfter
			}
			return end
		})
	}
	return r.caEnds[name]
}

// reloads reports whether the running program takes a new certificate up by itself, before the old one fails it.
func (r *rollout) reloads(want service.Certificate, old service.CertificateStatus) bool {
	return want.Reload == service.ReloadsAtOnce || want.Reload == service.ReloadsSlowly && old.NotAfter.Sub(r.Now) > slowReload
}

// describeCertificates adds those of an installed service to its status, and has the loop wake when the next is due.
func (r *rollout) describeCertificates(s *slot, installed target, status *slipway.ServiceStatus) {
	for _, have := range s.have.Certificates {
		c := slipway.CertificateStatus{
			Path: have.Path + ".crt", Problem: have.Problem, CommonName: have.Identity.CommonName,
			Names: slices.Clone(have.Identity.DNSNames), Expires: have.NotAfter,
		}
		for _, address := range have.Identity.Addresses {
			c.Names = append(c.Names, address.String())
		}
		if i := slices.IndexFunc(installed.Certificates, func(want service.Certificate) bool { return want.Path == have.Path }); i >= 0 {
			c.CA = string(installed.Certificates[i].CA)
		}
		if have.Problem == "" {
			c.RenewAt = r.renewAt(service.CA(c.CA), have)
			status.CertificatesExpire = plan.Earlier(status.CertificatesExpire, c.Expires)
			if c.RenewAt.After(r.Now) {
				r.plan.Until = plan.Earlier(r.plan.Until, c.RenewAt)
			} else if c.RenewAt.IsZero() {
				r.noteEndingCA(service.CA(c.CA))
			}
		}
		status.Certificates = append(status.Certificates, c)
	}
}

// noteEndingCA shows the renewal that a CA's end rules out. It becomes a failure in the CA's last month.
func (r *rollout) noteEndingCA(ca service.CA) {
	end := r.caEnd(ca)
	left := end.Sub(r.Now)
	if left > max(r.Cluster.CertificateLifetime()/3+caMargin, caAlarm) {
		return
	}
	o := plan.Operation{
		ID: "ca/" + string(ca) + "/ending", Name: "ca-ending", Phase: slipway.PhaseK8sMaintain,
		Summary: fmt.Sprintf("renew the certificates from the %s CA", ca), Reason: "they end with it, at " + end.UTC().Format(time.RFC3339),
	}
	switch {
	case left > caAlarm:
		o.Deferred, o.WaitsFor = true, "`ckecli rotate ca`"
	case left > 0:
		o.Problem = "no certificate can outlast its CA; run `ckecli rotate ca`"
	default:
		o.Problem = "the CA has ended; " + pki.ReviveCA(ca)
	}
	r.plan.Add(o)
}
