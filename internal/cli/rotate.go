package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/rotate"
)

// rotatable is what the commands say of one kind of key.
type rotatable struct {
	kind  state.KeyKind
	short string
	// beforeFinish is what the operator has to do, and atFinish what stops working then.
	beforeFinish, atFinish string
}

var rotatables = []rotatable{{
	kind: state.KindCA, short: "Replace all of the cluster's certificate authorities",
	beforeFinish: "issue every kubeconfig and etcd user's certificate anew (`ckecli kubernetes issue`, `ckecli etcd issue`), and restart the pods that talk to the API",
	atFinish:     "kubeconfigs and etcd users' certificates from the old CAs stop working, and pods that know only those lose the API",
}, {
	kind: state.KindServiceAccountKey, short: "Replace the key that signs service accounts' tokens",
	beforeFinish: "replace the tokens that are kept outside the cluster, and restart the pods that read theirs only once",
	atFinish:     "tokens from the old key stop working, and service accounts' Secrets that hold one get another",
}, {
	kind: state.KindEncryptionKey, short: "Replace the key that encrypts Secrets, and rewrite them all",
	beforeFinish: "take a backup, since the earlier ones are under the old key",
	atFinish:     "the API servers lose the old keys for Secrets; the store keeps them for older snapshots",
}}

func rotatableOf(kind state.KeyKind) rotatable {
	if i := slices.IndexFunc(rotatables, func(r rotatable) bool { return r.kind == kind }); i >= 0 {
		return rotatables[i]
	}
	return rotatable{kind: kind, atFinish: "trust in the old key ends"}
}

type rotateFlags struct {
	restartPods, yes bool
	timeout          time.Duration
}

func (a *app) rotate() *cobra.Command {
	c := group("rotate", "Replace the cluster's keys while it serves")
	c.Long = `Replace the cluster's keys while it serves.

A rotation spreads a new key and puts it to use. The old key stays trusted until ` + "`ckecli rotate finish`" + `,
because pods and people may still hold it. When no controller is running, these commands run one.`
	c.Example = "  ckecli rotate ca\n  ckecli kubernetes issue > kubeconfig\n  ckecli rotate finish --restart-pods"
	for _, r := range rotatables {
		c.AddCommand(a.rotateCommand(string(r.kind), r.short, func(ctx context.Context, s *session, st *state.State, f rotateFlags) ([]state.KeyKind, error) {
			return []state.KeyKind{r.kind}, s.requestRotation(ctx, st, r.kind, f)
		}))
	}
	c.AddCommand(a.rotateCommand("finish", "End trust in the old keys of the rotations that wait for it", requestFinish), a.rotateCancel())
	return c
}

// rotateCommand makes a command that stores a request, and follows the rotations that it names.
func (a *app) rotateCommand(use, short string, request func(context.Context, *session, *state.State, rotateFlags) ([]state.KeyKind, error)) *cobra.Command {
	c := &cobra.Command{Use: use, Short: short, Args: arguments(0, 0)}
	var f rotateFlags
	c.Flags().BoolVar(&f.restartPods, "restart-pods", false, "evict the pods that may hold the old key, as their budgets allow, and finish")
	c.Flags().BoolVarP(&f.yes, "yes", "y", false, yesUsage)
	c.Flags().DurationVar(&f.timeout, "timeout", time.Hour, "how long to wait")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		if f.timeout <= 0 {
			return fmt.Errorf("--timeout must be positive, not %s", f.timeout)
		}
		st, err := s.readCluster(ctx)
		if err != nil {
			return err
		} else if !st.Trust.Exists() {
			return errors.New("the cluster has no keys yet; `ckecli apply` or the daemon makes them")
		}
		// Without the key this command could not take over from a leader, so it had better not begin.
		authority, err := pki.OpenExisting(ctx, s.store, s.config.KeyFile)
		if err != nil {
			return err
		}
		kinds, err := request(ctx, s, st, f)
		if err != nil {
			return err
		}
		return s.followRotations(ctx, authority, kinds, f.timeout)
	})
	return c
}

// requestRotation takes up one that is under way, so that the same command resumes it.
func (s *session) requestRotation(ctx context.Context, st *state.State, kind state.KeyKind, f rotateFlags) error {
	if err := rotate.Check(st.Cluster, st.Trust, kind, time.Now()); err != nil {
		return err
	}
	was, underWay := st.Trust.Rotations[kind]
	var finishing []state.KeyKind
	if f.restartPods && !was.RestartPods && was.Stage != state.StageRetiring {
		finishing = []state.KeyKind{kind}
	}
	if err := s.confirmRotation(ctx, st, !underWay, finishing, f); err != nil {
		return err
	}
	if underWay {
		s.line(markWaiting, "this rotation was asked for at %s and is not finished, so no other begins", was.RequestedAt.Format(time.RFC3339))
	}
	return pki.AmendRotations(ctx, s.store, func(trust state.Trust) (state.Trust, error) {
		r, exists := trust.Rotations[kind]
		if !exists && underWay {
			return trust, nil
		} else if !exists {
			r = state.Rotation{Stage: state.StageRequested, RequestedAt: time.Now().UTC()}
		}
		r.Finish, r.RestartPods = r.Finish || f.restartPods, r.RestartPods || f.restartPods
		return trust.WithRotation(kind, r), nil
	})
}

// requestFinish without --restart-pods also calls off evictions that were asked for, which gets past a budget that never yields.
func requestFinish(ctx context.Context, s *session, st *state.State, f rotateFlags) ([]state.KeyKind, error) {
	if len(st.Trust.Rotations) == 0 {
		return nil, errors.New("no rotation is under way; see `ckecli rotate --help`")
	}
	var kinds, finishing []state.KeyKind
	for _, kind := range slices.Sorted(maps.Keys(st.Trust.Rotations)) {
		switch r := st.Trust.Rotations[kind]; {
		case r.Stage == state.StageRetiring || r.Finish && r.RestartPods == f.restartPods:
			kinds = append(kinds, kind)
		case r.Stage == state.StageWaiting:
			kinds, finishing = append(kinds, kind), append(finishing, kind)
			if r.RestartPods && kind != state.KindEncryptionKey {
				s.line(markWarning, "this gives up the evictions that the rotation of %s has yet to make", kind)
			}
		default:
			s.line(markWarning, "the rotation of %s has not put its new key to use yet, and is left as it is; `ckecli rotate %[1]s` follows it", kind)
		}
	}
	if len(kinds) == 0 {
		return nil, errors.New("no rotation can be finished yet, so nothing was changed")
	}
	if err := s.confirmRotation(ctx, st, false, finishing, f); err != nil {
		return nil, err
	}
	return kinds, pki.AmendRotations(ctx, s.store, func(trust state.Trust) (state.Trust, error) {
		for _, kind := range finishing {
			if r := trust.Rotations[kind]; r.RequestedAt.Equal(st.Trust.Rotations[kind].RequestedAt) {
				r.Finish, r.RestartPods = true, f.restartPods
				trust = trust.WithRotation(kind, r)
			}
		}
		return trust, nil
	})
}

// confirmRotation asks only if there is harm to name.
func (s *session) confirmRotation(ctx context.Context, st *state.State, begins bool, finishing []state.KeyKind, f rotateFlags) error {
	outage := (begins || len(finishing) > 0) && len(st.Cluster.ControlPlanes()) < 3
	if outage {
		s.line(markWarning, "with fewer than three control planes, the API may be down while they restart")
	}
	for _, kind := range finishing {
		s.line(markWarning, "as the rotation of %s finishes, %s", kind, rotatableOf(kind).atFinish)
		if f.restartPods && kind != state.KindEncryptionKey {
			s.line(markWarning, "before that, every pod that may hold the old key is evicted")
		}
	}
	if !outage && len(finishing) == 0 {
		return nil
	}
	return s.confirm(ctx, f.yes, "Go ahead?")
}
