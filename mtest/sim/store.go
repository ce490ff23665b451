package sim

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

var errDeposed = errors.New("this controller is no longer the leader")

// storeModel is Slipway's own store, and the authority whose keys it holds.
type storeModel struct {
	// state is replaced and never changed, since views hold on to it.
	state   *state.State
	history []*slipway.Cluster
	// shared holds the keys of the queues as they are stored.
	shared map[string][]byte
	// certificates holds what was signed, by the text that stands for its PEM.
	certificates map[string]service.CertificateStatus
}

func (w *world) updateStore(change func(*state.State)) {
	next := w.store.state.Clone()
	change(next)
	w.store.state = next
	w.wake()
}

// fence is the comparison on the leader key that each of a leader's transactions makes.
func (c *controller) fence() error {
	if c.w.leader != c {
		return errDeposed
	}
	return nil
}

// Record implements plan.Store.
func (r *run) Record(_ context.Context, changes ...state.Change) error {
	r.travel()
	if err := r.c.fence(); err != nil {
		return err
	}
	return r.write(changes)
}

// RecordIfCurrent implements plan.Store.
func (r *run) RecordIfCurrent(ctx context.Context, generation int64, changes ...state.Change) error {
	if err := r.CheckCurrent(ctx, generation); err != nil {
		return err
	}
	return r.write(changes)
}

func (r *run) write(changes []state.Change) error {
	err := r.act(action{verb: record}, func() (err error) {
		before := r.w.store.state
		r.w.updateStore(func(next *state.State) {
			for _, c := range changes {
				err = errors.Join(err, next.Apply(c))
			}
		})
		r.checkRecord(before, r.w.store.state)
		return err
	})
	if r.c.state = r.w.store.state; r.losesAnswer() {
		return errAnswerLost
	}
	return err
}

// CheckCurrent implements plan.Store.
func (r *run) CheckCurrent(_ context.Context, generation int64) error {
	r.travel()
	if err := r.c.fence(); err != nil {
		return err
	}
	if r.c.state = r.w.store.state; r.c.state.Paused || r.c.state.Generation != generation {
		return errors.New("the cluster is paused, or its file has changed")
	}
	r.confirmedFile = true
	return nil
}

// Create implements plan.Authority.
func (r *run) Create(ctx context.Context) error {
	if r.w.store.state.Trust.Exists() {
		return nil
	}
	trust := state.Trust{CAs: map[service.CA]state.CA{}, ServiceAccountCertificate: "tokens"}
	for _, ca := range []service.CA{service.CAServer, service.CAEtcdPeer, service.CAEtcdClient, service.CAKubernetes, service.CAAggregation} {
		trust.CAs[ca] = state.CA{PEM: string(ca), KeyID: string(ca)}
	}
	return r.Record(ctx, state.PutTrust(trust))
}

// Sign implements plan.Authority.
func (r *run) Sign(_ context.Context, ca service.CA, who service.Identity, _ []byte, lifetime time.Duration) ([]byte, error) {
	pem := strconv.Itoa(r.w.unique())
	r.w.store.certificates[pem] = service.CertificateStatus{Identity: who, AuthorityKeyID: string(ca), NotBefore: r.w.now, NotAfter: r.w.now.Add(lifetime)}
	return []byte(pem), nil
}

// Secret implements plan.Authority.
func (*run) Secret(_ context.Context, name service.Secret) ([]byte, error) { return []byte(name), nil }
