package controlplane

import (
	"cmp"
	"context"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

// Encryption moves the keys for Secrets on by a step, each time that every API server runs with the last.
// So a key is known to all before any encrypts with it. It must follow the API server's own decision.
func Encryption(v *plan.View, p *plan.Plan) {
	if !v.State.Trust.EncryptionPending() {
		return
	}
	digest := v.State.Trust.SecretDigests[service.EncryptionConfig]
	summary, reason := "bring in the new key for Secrets", "every API server must know it before any encrypts with it"
	if v.State.Trust.Rotations[state.KindEncryptionKey].Stage == state.StageRetiring {
		summary, reason = "take away the old keys for Secrets", "no Secret needs them any longer"
	}
	p.Add(plan.Operation{
		ID: "encryption", Name: "encryption-key-advance", Summary: summary, Reason: reason, Phase: slipway.PhaseK8sStart,
		WaitsFor: cmp.Or(laggingAPIServer(v, p), v.Seen.AuthorityOutage),
		Steps: []plan.Step{plan.StillWanted(v), {Name: "advance-keys", Run: func(ctx context.Context, w plan.World) error {
			return w.Encryption.AdvanceEncryption(ctx, digest)
		}}},
	})
}

// laggingAPIServer names an API server that may be running with other keys than the current ones, or is empty.
func laggingAPIServer(v *plan.View, p *plan.Plan) string {
	for _, n := range v.Hosts {
		switch {
		case n.Report() == nil:
			return "a connection to " + n.Name()
		case !n.ControlPlane && n.Has(service.APIServer):
			return "kube-apiserver to leave " + n.Name()
		case n.ControlPlane && !v.Manages(n, v.Cluster.Options.APIServer.ManagementState):
			return "kube-apiserver on " + n.Name() + " to be managed again"
		}
	}
	// On a managed control plane, the rollout plans something for any API server that is not healthy and as wanted.
	for _, o := range p.Operations {
		if o.Service == service.APIServer {
			return "kube-apiserver on " + v.NameOf(o.Address)
		}
	}
	return ""
}
