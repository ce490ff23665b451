package rollout

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

type dueCertificate struct {
	service.Certificate
	reason string
	// usable means that the old one still works.
	usable bool
	// reloaded means that the running program needs no restart for the new one.
	reloaded bool
}

// dueCertificates lists those of t's certificates that must be issued. When one is old, the others are
// renewed with it, or those that were signed a second apart would each cost a restart.
func (r *rollout) dueCertificates(s *slot, t target) []dueCertificate {
	var due, young []dueCertificate
	old := false
	for _, want := range t.Certificates {
		c := dueCertificate{Certificate: want}
		say := func(why string) dueCertificate {
			c.reason = want.Path + ".crt " + why
			return c
		}
		i := slices.IndexFunc(s.have.Certificates, func(c service.CertificateStatus) bool { return c.Path == want.Path })
		if i < 0 {
			if !t.proven { // Otherwise what worked here has no use for it.
				due = append(due, say("is missing"))
			}
			continue
		}
		have := s.have.Certificates[i]
		if why := r.flaw(want, have); why != "" {
			// Until a rotation ends, the old CA is as good as the new one, and the restarts at its end close what was opened under it.
			c.reloaded = want.Reload == service.ReloadsAtOnce && r.State.Trust.Rotations[state.KindCA].Stage == state.StageSwitching
			due = append(due, say(why))
			continue
		}
		c.usable, c.reloaded = !r.Now.After(have.NotAfter), r.reloads(want, have)
		switch renewAt := r.renewAt(want.CA, have); {
		case r.outlasts(have):
			due = append(due, say("lasts longer than certificates.lifetime"))
		case have.Bridged && !r.State.Trust.Bridges():
			// Left to its next renewal, it would cut off those who know only the old CA when nobody is watching.
			due = append(due, say("still comes with the old CA's signature"))
		case renewAt.IsZero():
		case !c.usable:
			due, old = append(due, say("has expired")), true
		case !r.Now.Before(renewAt):
			due, old = append(due, say("has passed two thirds of its life")), true
		case len(t.Certificates) > 1:
			young = append(young, say("is renewed with the others"))
		}
	}
	if old {
		return append(due, young...)
	}
	return due
}

// flaw says what is wrong with a certificate, its age aside, or is empty.
func (r *rollout) flaw(want service.Certificate, have service.CertificateStatus) string {
	switch {
	case have.Problem != "":
		return "is unusable: " + have.Problem
	case have.AuthorityKeyID != r.State.Trust.CAs[want.CA].KeyID:
		return fmt.Sprintf("is not from the %s CA", want.CA)
	case !sameIdentity(have.Identity, want.Identity):
		return "has other names than it should"
	case r.Now.Before(have.NotBefore):
		return "is not valid yet"
	}
	return ""
}

// runsExpired reports whether the process is cut off by a certificate that can be renewed. The renewal must then
// come before any restart, whose guard would wait for a health that only the renewal can bring.
func (r *rollout) runsExpired(s *slot, t target) bool {
	expired := func(c service.CertificateStatus) bool { return r.Now.After(c.NotAfter) && c.Problem == "" }
	return s.running() && slices.ContainsFunc(s.have.Certificates, expired) && len(r.dueCertificates(s, t)) > 0
}

func allReloaded(due []dueCertificate) bool {
	return !slices.ContainsFunc(due, func(c dueCertificate) bool { return !c.reloaded })
}

func sameIdentity(a, b service.Identity) bool {
	sameName := func(a, b string) bool { return a == b }
	sameAddress := func(a, b netip.Addr) bool { return a.Unmap() == b.Unmap() }
	return a.CommonName == b.CommonName && a.Server == b.Server && a.Client == b.Client &&
		sameSet(a.Organization, b.Organization, sameName) && sameSet(a.DNSNames, b.DNSNames, sameName) && sameSet(a.Addresses, b.Addresses, sameAddress)
}

func sameSet[T any](a, b []T, same func(T, T) bool) bool {
	within := func(part, whole []T) bool {
		return !slices.ContainsFunc(part, func(x T) bool {
			return !slices.ContainsFunc(whole, func(y T) bool { return same(x, y) })
		})
	}
	return within(a, b) && within(b, a)
}

// issue has the node make keys, and signs them with the names that the controller chose.
func issue(ctx context.Context, authority plan.Authority, node agentapi.Node, due []dueCertificate, lifetime time.Duration) (map[string][]byte, error) {
	if len(due) == 0 {
		return nil, nil
	}
	paths := make([]string, len(due))
	for i, c := range due {
		paths[i] = c.Path
	}
	requests, err := node.NewKeys(ctx, paths)
	if err != nil {
		return nil, err
	}
	issued := make(map[string][]byte, len(due))
	for _, c := range due {
		if issued[c.Path], err = authority.Sign(ctx, c.CA, c.Identity, requests[c.Path], lifetime); err != nil {
			return nil, fmt.Errorf("issue %s.crt: %w", c.Path, err)
		}
	}
	return issued, nil
}
