package rotate

import (
	"strings"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

var tokenKey = kind{
	noun: "the service account key",
	doings: map[state.Stage]string{
		state.StageRequested: "a new one is made",
		state.StageTrusting:  "the API servers learn to trust the new one",
		state.StageSwitching: "the new one signs, and pods get new tokens",
		state.StageWaiting:   "tokens from the old one are still accepted",
		state.StageRetiring:  "the API servers stop trusting the old one",
	},
	services:   []service.Name{service.APIServer, service.ControllerManager, service.Kubelet},
	heldByPods: true, fetchedAnew: true, closing: renewTokenSecrets,
}

// renewTokenSecrets comes at the last moment, since the token that a Secret held is refused once it holds another.
func renewTokenSecrets(r rotation) []plan.Step {
	if r.Stage != state.StageWaiting {
		return nil
	}
	old := strings.TrimSuffix(r.State.Trust.ServiceAccountCertificate, r.TokenCertificate)
	return []plan.Step{plan.RenewTokenSecrets(old)}
}
