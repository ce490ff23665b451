package rotate

import (
	"context"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/resource"
)

// kind is what sets one kind of key apart.
type kind struct {
	noun string
	// doings says what happens in each stage.
	doings map[state.Stage]string
	// services have the key in their files.
	services   []service.Name
	heldByPods bool
	// fetchedAnew means that noting the switch has services restart, which the stage then waits for too.
	fetchedAnew bool
	// awaits, if set, names what must follow the keys besides the services, or is empty.
	awaits func(*plan.View) string
	// closing, if set, gives the steps that end the present stage.
	closing func(rotation) []plan.Step
}

var kinds = map[state.KeyKind]kind{
	state.KindCA: {
		noun: "the certificate authorities",
		doings: map[state.Stage]string{
			state.StageRequested: "new ones are made",
			state.StageTrusting:  "everything learns to trust the new ones",
			state.StageSwitching: "every certificate is issued anew",
			state.StageWaiting:   "the old ones are still trusted",
			state.StageRetiring:  "everything stops trusting the old ones",
		},
		services: []service.Name{
			service.Etcd, service.EtcdRivers, service.Rivers, service.APIServer, service.ControllerManager, service.Scheduler, service.Kubelet, service.Proxy,
		},
		heldByPods: true, awaits: resource.TrustLag, closing: publishCAs,
	},
	state.KindServiceAccountKey: tokenKey,
	state.KindEncryptionKey: {
		noun: "the encryption key",
		doings: map[state.Stage]string{
			state.StageRequested: "a new one is made",
			state.StageTrusting:  "the API servers learn the new one, then use it",
			state.StageSwitching: "every Secret is rewritten",
			state.StageWaiting:   "the API servers still have the old one",
			state.StageRetiring:  "the API servers give up the old one",
		},
		services: []service.Name{service.APIServer},
		awaits:   pendingEncryption, closing: rewriteSecrets,
	},
}

func publishCAs(r rotation) []plan.Step {
	if r.Stage != state.StageTrusting && r.Stage != state.StageRetiring {
		return nil
	}
	return []plan.Step{{Name: "publish-to-pods", Run: func(ctx context.Context, w plan.World) error {
		return w.Rotation.Holders.PublishCAs(ctx, r.CAs, r.Stage == state.StageRetiring)
	}}}
}
