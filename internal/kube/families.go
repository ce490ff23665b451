package kube

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
)

// family is what a restart must know of one owner's pods.
type family struct {
	owner     metav1.OwnerReference
	namespace string
	// size counts the pods that fill one of the owner's places, also on Nodes that are not Ready. The lists leave those out.
	size int
	// outdated holds those to evict. The ones that do not serve come first, since they cost a budget nothing.
	outdated []member
	// ending and starting name the pods that were told to end, and the new ones that do not serve yet.
	ending, starting []string
	outdatedEnding   string
}

func (f *family) String() string { return f.owner.Kind + " " + f.namespace + "/" + f.owner.Name }

type member struct {
	namespace, name string
	uid             types.UID
	serving         bool
}

func (m member) String() string { return "pod " + m.namespace + "/" + m.name }

// listFamilies also names the outdated pods that have no owner. Each page has a time limit of its own, and none is kept.
func (c *Client) listFamilies(ctx context.Context, namespaces []string, until time.Time) (families []*family, bare []string, err error) {
	seen := c.Observe()
	if seen.Unknown != "" {
		return nil, nil, errors.New(seen.Unknown)
	}
	byOwner := map[types.UID]*family{}
	add := func(item runtime.Object) error {
		pod, _ := item.(*corev1.Pod)
		away := pod.Spec.NodeName != "" && !seen.Nodes[pod.Spec.NodeName].Ready
		switch owner := metav1.GetControllerOf(pod); {
		case finished(pod):
		case owner != nil && owner.Kind != "Node":
			if byOwner[owner.UID] == nil {
				byOwner[owner.UID] = &family{owner: *owner, namespace: pod.Namespace}
				families = append(families, byOwner[owner.UID])
			}
			byOwner[owner.UID].add(pod, away, until)
		case !away && outdated(pod, until) && pod.DeletionTimestamp == nil:
			bare = append(bare, pod.Namespace+"/"+pod.Name)
		}
		return nil
	}
	for _, namespace := range namespaces {
		err := pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := context.WithTimeout(ctx, roundLimit)
			defer cancel()
			return c.api.CoreV1().Pods(namespace).List(ctx, page)
		}).EachListItem(ctx, metav1.ListOptions{}, add)
		if err != nil {
			return nil, nil, err
		}
	}
	return families, bare, nil
}

func (f *family) add(pod *corev1.Pod, away bool, until time.Time) {
	m, ending := member{pod.Namespace, pod.Name, pod.UID, serving(pod)}, pod.DeletionTimestamp != nil
	// One that cannot end, since its Node is away, must not pass for another's replacement. A DaemonSet's place is that very Node.
	if !away || !ending || f.owner.Kind == "DaemonSet" {
		f.size++
	}
	switch old := outdated(pod, until); {
	case away:
	case ending:
		f.ending = append(f.ending, m.String())
		if old {
			f.outdatedEnding = m.String()
		}
	case old && m.serving:
		f.outdated = append(f.outdated, m)
	case old:
		f.outdated = slices.Insert(f.outdated, 0, m)
	case pod.CreationTimestamp.After(until) && !m.serving:
		f.starting = append(f.starting, m.String())
	}
}

// demand is what an owner says of its pods.
type demand struct {
	// gone means that the owner is no more. stated means that it says how many pods it wants.
	gone, stated bool
	pods         int
	// atOnce is how many of them may be down.
	atOnce int
}

func (c *Client) demandOf(ctx context.Context, f *family) (demand, error) {
	ctx, cancel := context.WithTimeout(ctx, changeLimit)
	defer cancel()
	kind := schema.FromAPIVersionAndKind(f.owner.APIVersion, f.owner.Kind)
	mapping, err := c.Mapping(ctx, kind)
	if errors.Is(err, ErrUnserved) {
		// A pod may name its owner by a version that has since been withdrawn.
		return demand{atOnce: 1}, nil
	} else if err != nil {
		return demand{}, err
	}
	namespace := metav1.NamespaceNone
	if mapping.Namespaced {
		namespace = f.namespace
	}
	owners := c.dynamic.Resource(mapping.Resource).Namespace(namespace)
	owner, err := owners.Get(ctx, f.owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && owner.GetUID() != f.owner.UID {
		return demand{gone: true}, nil
	} else if err != nil {
		return demand{}, err
	}
	want := demand{stated: true, atOnce: 1}
	switch kind.GroupKind().String() {
	case "DaemonSet.apps":
		// A pod on a Node that has since been tainted, as a dead one is, counts as misscheduled and not as desired.
		want.pods = number(owner, "status", "desiredNumberScheduled") + number(owner, "status", "numberMisscheduled")
		want.atOnce = max(1, want.pods/restartShare)
	case "ReplicaSet.apps":
		want.pods = number(owner, "spec", "replicas")
		want.atOnce = max(1, want.pods/restartShare)
	case "Job.batch":
		want.pods = number(owner, "spec", "parallelism")
		if all, done := number(owner, "spec", "completions"), number(owner, "status", "succeeded"); all > 0 {
			want.pods = min(want.pods, all-done)
		}
	default:
		scale, err := owners.Get(ctx, f.owner.Name, metav1.GetOptions{}, "scale")
		if apierrors.IsNotFound(err) {
			return demand{atOnce: 1}, nil
		} else if err != nil {
			return demand{}, err
		}
		want.pods = number(scale, "spec", "replicas")
	}
	return want, nil
}

// number is zero for a field that is left out.
func number(object *unstructured.Unstructured, path ...string) int {
	n, _, _ := unstructured.NestedInt64(object.Object, path...)
	return int(n)
}

// outdated reports whether a pod may have read a token, a CA or a certificate before the new key was everywhere.
func outdated(pod *corev1.Pod, until time.Time) bool {
	if pod.Spec.NodeName == "" || pod.CreationTimestamp.After(until) {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil || v.Secret != nil || v.ConfigMap != nil && v.ConfigMap.Name == rootCAMap
	})
}

func serving(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
