package server

import (
	"context"
	"errors"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	// delegateUser is who asks, in Kubernetes' audit log.
	delegateUser = "cke:dashboard"
	// A link lasts for at least shortestLink, so that strangers cannot make the daemon log in to nodes without pause,
	// and at most longestLink, since it knows the control planes and CAs of its start.
	shortestLink = 3 * time.Second
	longestLink  = 5 * time.Minute
	// linkOverlap lets the reviews on a replaced link end.
	linkOverlap = 10 * time.Second
)

// Delegate asks the cluster about logins to the dashboard. It needs no leadership, and connects to the
// control planes only while it is asked.
type Delegate struct {
	life    context.Context
	options Options

	mu   sync.Mutex
	link *delegateLink
}

type delegateLink struct {
	// opened is closed once client or err is set.
	opened chan struct{}
	client *kube.Client
	err    error
	failed chan struct{}
}

// NewDelegate returns a Delegate whose connections end with ctx.
func NewDelegate(ctx context.Context, o Options) *Delegate {
	return &Delegate{life: ctx, options: o.withDefaults().As(delegateUser, 0)}
}

// ClientCAs returns the CAs of Kubernetes' users: two during a rotation, and none before the cluster has keys.
func (d *Delegate) ClientCAs(ctx context.Context) ([]byte, error) {
	text, err := d.options.Store.CACertificate(ctx, service.CAKubernetes)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return text, err
}

// ReviewToken asks whose a token is.
func (d *Delegate) ReviewToken(ctx context.Context, token string) (status authenticationv1.TokenReviewStatus, err error) {
	err = d.ask(ctx, func(api kubernetes.Interface) error {
		question := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
		answer, err := api.AuthenticationV1().TokenReviews().Create(ctx, question, metav1.CreateOptions{})
		if err == nil {
			status = answer.Status
		}
		return err
	})
	return status, err
}

// ReviewAccess asks whether a user may do something.
func (d *Delegate) ReviewAccess(ctx context.Context, spec authorizationv1.SubjectAccessReviewSpec) (allowed bool, err error) {
	err = d.ask(ctx, func(api kubernetes.Interface) error {
		answer, err := api.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
		allowed = err == nil && answer.Status.Allowed
		return err
	})
	return allowed, err
}

func (d *Delegate) ask(ctx context.Context, question func(kubernetes.Interface) error) error {
	d.mu.Lock()
	if d.link == nil {
		d.link = &delegateLink{opened: make(chan struct{}), failed: make(chan struct{}, 1)}
		go d.keep(d.link)
	}
	link := d.link
	d.mu.Unlock()
	select {
	case <-link.opened:
	case <-ctx.Done():
		return ctx.Err()
	}
	err := link.err
	if err == nil {
		// A review changes nothing, so one that a stopping API server cut off is put to the next.
		if err = question(link.client.API()); err != nil && ctx.Err() == nil {
			err = question(link.client.API())
		}
	}
	if err != nil {
		wait.Wake(link.failed)
	}
	return err
}

// keep opens a link, and retires it when it is old or has failed.
func (d *Delegate) keep(link *delegateLink) {
	var done func()
	link.client, done, link.err = d.reach()
	close(link.opened)
	if wait.Sleep(d.life, shortestLink) == nil && link.err == nil {
		select {
		case <-link.failed:
		case <-time.After(longestLink):
		case <-d.life.Done():
		}
	}
	d.mu.Lock()
	d.link = nil
	d.mu.Unlock()
	if link.err == nil {
		_ = wait.Sleep(d.life, linkOverlap)
		done()
	}
}

func (d *Delegate) reach() (client *kube.Client, done func(), err error) {
	st, err := d.options.Store.ReadState(d.life)
	if err != nil {
		return nil, nil, err
	}
	if st.Cluster == nil {
		return nil, nil, errors.New("no cluster is stored")
	}
	return Reach(d.life, d.options, st)
}
