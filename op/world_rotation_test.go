package op_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/plan"
)

const onlyNewKey = "the new key alone"

var secretNames = []string{"a/one", "a/two", "b/three"}

// rotations models the keys, pods and Secrets of a rotation.
type rotations struct{ world *world }

func (w *world) rotation() plan.Rotation {
	r := rotations{w}
	return plan.Rotation{Keys: r, Holders: r, Storage: r}
}

// rotate is `ckecli rotate`.
func (w *world) rotate(args string) error {
	trust := w.state.Trust
	if args == "finish" || args == "finish --restart-pods" {
		for kind, r := range trust.Rotations {
			r.Finish, r.RestartPods = true, args != "finish"
			trust = trust.WithRotation(kind, r)
		}
	} else if kind, found := strings.CutPrefix(args, "cancel "); found {
		trust = trust.WithRotation(state.KeyKind(kind), state.Rotation{})
	} else {
		trust = trust.WithRotation(state.KeyKind(args), state.Rotation{Stage: state.StageRequested, RequestedAt: w.now})
	}
	return w.Record(context.Background(), state.PutTrust(trust))
}

func (m rotations) AdvanceRotation(ctx context.Context, kind state.KeyKind, from state.Stage) error {
	w := m.world
	trust := w.state.Trust
	trust.CAs, trust.SecretDigests = maps.Clone(trust.CAs), maps.Clone(trust.SecretDigests)
	r := trust.Rotations[kind]
	r.Stage = from.Next()
	switch {
	case kind == state.KindCA:
		if r.CAs == nil {
			r.CAs = map[service.CA]state.Succession{}
		}
		for name, ca := range trust.CAs {
			switch r.Stage {
			case state.StageTrusting:
				ca.PEM, r.CAs[name] = ca.PEM+" and its successor", state.Succession{OldKeyID: ca.KeyID, New: state.CA{KeyID: ca.KeyID + "'"}}
			case state.StageSwitching:
				ca.KeyID += "'"
			case state.StageRetiring:
				ca.PEM = "PEM of " + ca.KeyID
			}
			trust.CAs[name] = ca
		}
	case kind == state.KindServiceAccountKey:
		switch r.Stage {
		case state.StageTrusting:
			r.TokenCertificate = " of the new key"
			trust.ServiceAccountCertificate += r.TokenCertificate
		case state.StageSwitching:
			trust.SecretDigests[service.ServiceAccountKey] += "'"
		case state.StageWaiting:
			trust.LastTokenSigner = trust.TokenSigner()
		case state.StageRetiring:
			trust.ServiceAccountCertificate = r.TokenCertificate
		}
	case kind == state.KindEncryptionKey && r.Stage == state.StageTrusting:
		r.EncryptionKey, trust.SecretDigests[service.WantedEncryptionConfig], w.oldSecrets = "new", "the new key first", slices.Clone(secretNames)
	case kind == state.KindEncryptionKey && r.Stage == state.StageRetiring:
		if len(w.oldSecrets) > 0 {
			return errors.New("a key is dropped that Secrets need")
		}
		trust.SecretDigests[service.WantedEncryptionConfig] = onlyNewKey
	}
	return w.Record(ctx, state.PutTrust(trust.WithRotation(kind, r)))
}

func (m rotations) NoteRotation(ctx context.Context, kind state.KeyKind, _ state.Stage, progress state.RotationProgress) error {
	trust := m.world.state.Trust
	r := trust.Rotations[kind]
	r.Progress = progress
	return m.world.Record(ctx, state.PutTrust(trust.WithRotation(kind, r)))
}

func (m rotations) Now(context.Context) (time.Time, error) { return m.world.now, nil }

func (rotations) PublishCAs(context.Context, map[service.CA]state.Succession, bool) error { return nil }

func (rotations) RenewTokenSecrets(context.Context, string) (int, error) { return 0, nil }

func (m rotations) RestartPods(context.Context, time.Time) ([]string, error) {
	if m.world.kube.budgetBlocks {
		return nil, &eviction.Blocked{Obstacles: "pod shop/web cannot be evicted", Refused: true}
	}
	return nil, nil
}

func (rotations) AnySecret(context.Context) (string, error) { return secretNames[0], nil }

func (m rotations) RewriteSecrets(_ context.Context, names []string) error {
	m.world.oldSecrets = slices.DeleteFunc(m.world.oldSecrets, func(name string) bool { return slices.Contains(names, name) })
	return nil
}

// StoredSecrets has two on a page, and finds none but under the usual prefix.
func (m rotations) StoredSecrets(_ context.Context, folder, after string) (page []observed.StoredSecret, _ error) {
	if folder != "/registry/secrets/" {
		return nil, nil
	}
	for _, name := range secretNames {
		key := "new"
		if slices.Contains(m.world.oldSecrets, name) {
			key = "old"
		}
		if name > after && len(page) < 2 {
			page = append(page, observed.StoredSecret{Name: name, Prefix: "k8s:enc:aescbc:v1:" + key + ":"})
		}
	}
	return page, nil
}
