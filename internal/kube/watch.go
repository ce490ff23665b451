package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/internal/wait"
)

// ErrLoading means that a Watch has had no answer yet.
var ErrLoading = errors.New(noAnswerYet)

// Watch is a live copy of the objects of one kind, without their managed fields. Its holder must not change them.
// It rides out the loss of a server, and of the kind itself.
type Watch struct {
	feed    *feed
	source  *kindSource
	objects map[types.NamespacedName]*unstructured.Unstructured
}

// Follow starts a Watch on one namespace, or on all with "". After each change it leaves a wake-up in changed,
// which needs a capacity of one and may serve many. Close the Watch after use.
func (c *Client) Follow(kind schema.GroupVersionKind, namespace string, changed chan<- struct{}) *Watch {
	w := &Watch{
		source:  &kindSource{client: c, kind: kind, namespace: namespace, whole: true},
		objects: map[types.NamespacedName]*unstructured.Unstructured{},
	}
	tell := func() bool {
		wait.Wake(changed)
		return false
	}
	put := func(object metav1.Object) bool {
		if whole, ok := object.(*unstructured.Unstructured); ok {
			whole.SetManagedFields(nil)
			w.objects[nameOf(object)] = whole
		}
		return tell()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		w.feed = &feed{client: c, stop: func() {}, stopped: true, problem: "the client is closed"}
		return w
	}
	w.feed = w.source.follow(sink{
		put: put, turned: tell,
		remove: func(object metav1.Object) bool {
			delete(w.objects, nameOf(object))
			return tell()
		},
		replace: func(objects []metav1.Object) bool {
			clear(w.objects)
			for _, object := range objects {
				put(object)
			}
			return tell()
		},
	})
	c.watches[w] = true
	return w
}

// Close ends the Watch.
func (w *Watch) Close() {
	c := w.feed.client
	c.mu.Lock()
	defer c.mu.Unlock()
	w.feed.end()
	delete(c.watches, w)
}

// unknown is nil while the content is current. The caller holds the lock.
func (w *Watch) unknown() error {
	switch f := w.feed; {
	case f.current:
		return nil
	case f.unserved:
		return unserved(w.source.kind)
	case f.problem == "":
		return ErrLoading
	}
	return errors.New(w.feed.problem)
}

// List returns the objects by namespace and name, or says why they are not known, as with ErrLoading or ErrUnserved.
func (w *Watch) List() ([]*unstructured.Unstructured, error) {
	w.feed.client.mu.Lock()
	objects, err := slices.Collect(maps.Values(w.objects)), w.unknown()
	w.feed.client.mu.Unlock()
	if err != nil {
		return nil, err
	}
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects, nil
}

// Get returns nil and no error for an object that does not exist. Otherwise it is like List.
func (w *Watch) Get(name types.NamespacedName) (*unstructured.Unstructured, error) {
	w.feed.client.mu.Lock()
	defer w.feed.client.mu.Unlock()
	if err := w.unknown(); err != nil {
		return nil, err
	}
	return w.objects[name], nil
}

// Await returns once the Watch shows the write that gave an object that resourceVersion.
func (w *Watch) Await(ctx context.Context, resourceVersion string) error {
	if err := w.feed.client.awaitProgress(ctx, func() bool { return w.feed.current && w.feed.reached(resourceVersion) }); err != nil {
		return fmt.Errorf("the watch on %s does not show the change: %w", w.feed.what, err)
	}
	return nil
}
