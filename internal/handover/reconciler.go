package handover

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	// passGap lets a burst of changes share one pass.
	passGap = 50 * time.Millisecond
	// retryPause is how long a handover's failed write is left alone.
	retryPause = 3 * time.Second
)

// Reconciler carries out Decide whenever a handover or one of its objects changes.
type Reconciler struct {
	Kube *kube.Client
	// Permit is asked before each write, and forbids it with an error.
	Permit func(context.Context) error
	Log    *slog.Logger

	changed  chan struct{}
	watches  map[subject]*kube.Watch
	setbacks map[types.UID]setback
}

// subject is what one watch follows. An empty namespace means all.
type subject struct {
	kind      schema.GroupVersionKind
	namespace string
}

type setback struct {
	why   string
	until time.Time
}

// Run works until ctx ends, and leaves no watch behind.
func (r *Reconciler) Run(ctx context.Context) {
	r.changed, r.watches, r.setbacks = make(chan struct{}, 1), map[subject]*kube.Watch{}, map[types.UID]setback{}
	defer r.keepWatches(nil)
	for wait.Sleep(ctx, passGap) == nil {
		var retry <-chan time.Time
		if again := r.pass(ctx); again {
			retry = time.After(retryPause)
		}
		select {
		case <-ctx.Done():
		case <-r.changed:
		case <-retry:
		}
	}
}

// pass reports whether it has left something undone that no watch will bring up again.
func (r *Reconciler) pass(ctx context.Context) (again bool) {
	used := map[subject]bool{}
	follow := func(s subject) *kube.Watch {
		if used[s] = true; r.watches[s] == nil {
			r.watches[s] = r.Kube.Follow(s.kind, s.namespace, r.changed)
		}
		return r.watches[s]
	}
	var inputs []Input
	loading := map[schema.GroupKind]bool{}
	for _, kind := range Kinds {
		objects, err := follow(subject{kind: API.WithKind(kind.Name)}).List()
		if err != nil {
			return false // Without all handovers, the limits are not known.
		}
		for _, object := range objects {
			h, err := Parse(object)
			if err == nil && h.DeletionTimestamp != nil {
				err = r.release(ctx, h)
			} else if err == nil {
				in, err := r.observe(ctx, h, follow)
				if inputs = append(inputs, in); errors.Is(err, kube.ErrLoading) {
					loading[h.Target().GroupKind()] = true
				}
			}
			if err != nil && ctx.Err() == nil {
				r.Log.Warn("a handover was skipped", "error", err)
				again = true
			}
		}
	}
	r.keepWatches(used)

	earlier := r.setbacks
	r.setbacks = map[types.UID]setback{}
	for _, d := range Decide(inputs, time.Now()) {
		h := d.Handover
		if loading[h.Target().GroupKind()] {
			continue
		}
		last := earlier[h.UID]
		resting := time.Now().Before(last.until)
		if resting {
			d.Relabel, r.setbacks[h.UID] = nil, last
		}
		switch err := r.carryOut(ctx, d); {
		case ctx.Err() != nil:
			return false
		case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
			again = true // The watches are behind.
		case err != nil && !resting:
			r.setbacks[h.UID] = setback{why: err.Error(), until: time.Now().Add(retryPause)}
			if last.why != err.Error() {
				r.Log.Warn("a handover is held up", "handover", h.String(), "error", err)
				r.wake()
			}
		}
	}
	return again || len(r.setbacks) > 0
}

// observe also returns the error behind the Input's Unknown.
func (r *Reconciler) observe(ctx context.Context, h *Handover, follow func(subject) *kube.Watch) (Input, error) {
	in := Input{Handover: h, Refusal: r.setbacks[h.UID].why}
	if err := h.Validate(); err != nil {
		return in, err
	}
	objects, err := follow(subject{h.Target(), h.Namespace}).List()
	var mapping kube.Mapping
	if err == nil {
		mapping, err = r.mapping(ctx, h)
	}
	if err != nil {
		in.Unknown = err.Error()
		return in, err
	}
	in.Objects, in.ClusterScoped = objects, !mapping.Namespaced
	return in, nil
}

func (r *Reconciler) mapping(ctx context.Context, h *Handover) (kube.Mapping, error) {
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	return r.Kube.Mapping(ctx, h.Target())
}

func (r *Reconciler) wake() {
	wait.Wake(r.changed)
}

func (r *Reconciler) keepWatches(used map[subject]bool) {
	maps.DeleteFunc(r.watches, func(s subject, w *kube.Watch) bool {
		if !used[s] {
			w.Close()
		}
		return !used[s]
	})
}
