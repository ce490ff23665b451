package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	parallelApplies = 8
	// establishLimit is how long a new CRD has to be served. With several API servers it takes 5 s.
	establishLimit = 30 * time.Second
	establishPause = 100 * time.Millisecond
	// showLimit is how long the watches have to show a batch.
	showLimit = 5 * time.Second
)

// ErrNoNamespace is the error for an object of a namespaced kind that names no namespace.
var ErrNoNamespace = errors.New("it has no metadata.namespace, and its kind needs one")

// FieldManager is the manager of the built-in objects and the user resources.
const FieldManager = fieldManager

// ApplyOptions go with a batch.
type ApplyOptions struct {
	// Manager is the field manager.
	Manager string
	DryRun  bool
}

// ApplyResources is ApplyAll as the manager whose objects Observe shows. It returns once that shows them.
func (c *Client) ApplyResources(ctx context.Context, ranks [][]manifest.Document) [][]observed.Applied {
	outcomes := c.ApplyAll(ctx, ranks, ApplyOptions{Manager: fieldManager})
	ctx, cancel := context.WithTimeout(ctx, showLimit)
	defer cancel()
	for rank := range ranks {
		for i, outcome := range outcomes[rank] {
			// A watch that lags only has the object applied once more.
			_ = c.await(ctx, func() bool {
				k := c.kindFeeds[ranks[rank][i].GroupVersionKind()]
				return k == nil || outcome.Err != nil || k.current && k.reached(outcome.Live.GetResourceVersion())
			})
		}
	}
	return outcomes
}

// ApplyAll applies objects on the server side, forcing conflicts: rank after rank, and within a rank side by side.
// An object waits for its CRD if an earlier rank has applied that. One that fails stops no other.
// The outcomes are laid out like the ranks.
func (c *Client) ApplyAll(ctx context.Context, ranks [][]manifest.Document, options ApplyOptions) [][]observed.Applied {
	b := batch{client: c, options: options, servedBy: map[schema.GroupKind]time.Time{}}
	outcomes := make([][]observed.Applied, len(ranks))
	for rank, documents := range ranks {
		outcomes[rank] = b.applyRank(ctx, documents)
		for i, d := range documents {
			if kind, _ := d.Defines(); !kind.Empty() && outcomes[rank][i].Err == nil && !options.DryRun {
				b.servedBy[kind] = time.Now().Add(establishLimit)
			}
		}
	}
	return outcomes
}

type batch struct {
	client  *Client
	options ApplyOptions
	// servedBy holds, for the kinds whose CRDs the batch has applied, when it stops waiting for them.
	servedBy map[schema.GroupKind]time.Time
}

func (b batch) applyRank(ctx context.Context, documents []manifest.Document) []observed.Applied {
	type location struct {
		Mapping
		err error
	}
	located := map[schema.GroupVersionKind]location{}
	outcomes := make([]observed.Applied, len(documents))
	var applies errgroup.Group
	applies.SetLimit(parallelApplies)
	for i, d := range documents {
		kind := d.GroupVersionKind()
		at, known := located[kind]
		if !known {
			at.err = b.untilServed(ctx, kind, func(ctx context.Context) (err error) {
				at.Mapping, err = b.client.Mapping(ctx, kind)
				return err
			})
			located[kind] = at
		}
		applies.Go(func() error {
			outcome, err := &outcomes[i], at.err
			if err == nil {
				err = b.untilServed(ctx, kind, func(ctx context.Context) (err error) {
					outcome.Live, err = b.apply(ctx, d, at.Mapping)
					return err
				})
			}
			if outcome.Err, outcome.Passing = err, err != nil && passing(err); err == nil {
				outcome.Result = objectState(outcome.Live)
			}
			return nil
		})
	}
	_ = applies.Wait() // Errors are in the outcomes.
	return outcomes
}

// untilServed tries again while a kind whose CRD is new is not served.
func (b batch) untilServed(ctx context.Context, kind schema.GroupVersionKind, try func(context.Context) error) error {
	for {
		limited, cancel := context.WithTimeout(ctx, changeLimit)
		err := try(limited)
		cancel()
		if !errors.Is(err, ErrUnserved) || time.Now().After(b.servedBy[kind.GroupKind()]) || wait.Sleep(ctx, establishPause) != nil {
			return err
		}
	}
}

func (b batch) apply(ctx context.Context, d manifest.Document, at Mapping) (*unstructured.Unstructured, error) {
	object := d.Object()
	if !at.Namespaced {
		object.SetNamespace("")
	} else if d.Namespace == "" {
		return nil, ErrNoNamespace
	}
	if err := manifest.CheckSecret(d.ID, object); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	tidy(d.ID, object)
	text, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: b.options.Manager}
	if b.options.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	live, err := b.client.patch(ctx, observed.ObjectRef{
		Group: d.Group, Version: d.Version, Resource: at.Resource.Resource, Kind: d.Kind, Namespace: object.GetNamespace(), Name: d.Name,
	}, text, options)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) {
		if details := refusal.ErrStatus.Details; details == nil || details.Kind != "namespaces" {
			b.client.kinds.forget(d.GroupVersionKind())
			return nil, unserved(d.GroupVersionKind())
		}
		return nil, fmt.Errorf("%w; add that Namespace", err)
	}
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && d.IsSecret() {
		refusal.ErrStatus.Message = withoutValues(refusal.ErrStatus.Message, object)
	}
	return live, err
}

// passing reports whether an error is about the cluster's state rather than the manifest.
func passing(err error) bool {
	refusal, refused := errors.AsType[*apierrors.StatusError](err)
	switch {
	case errors.Is(err, ErrNoNamespace):
		return false
	case !refused:
		return true
	}
	// A manifest that does not fit its schema also gets a 500, but one that gives no reason.
	return apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err) || refusal.ErrStatus.Code >= 500 && refusal.ErrStatus.Reason != metav1.StatusReasonUnknown
}
