package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// restartPause is between two listings of all pods.
const restartPause = 2 * time.Second

// restarting is one call of RestartPods.
type restarting struct {
	draining
	until time.Time
	// sizes holds how many pods each owner had when one of them was last evicted.
	sizes map[types.UID]int
}

// RestartPods evicts the pods that were made no later than until and may hold one of the cluster's keys, as budgets
// allow, and of each owner's the next only when the last has been replaced. After an eviction.Slice it fails with
// an *eviction.Blocked. It leaves those on Nodes that are not Ready, and names those that nothing would make again.
func (c *Client) RestartPods(ctx context.Context, until time.Time) (spared []string, err error) {
	r := restarting{draining: draining{Client: c}, until: until, sizes: map[types.UID]int{}}
	for began := time.Now(); ; {
		left, spared, err := r.round(ctx)
		if err != nil {
			return nil, fmt.Errorf("restart pods: %w", err)
		}
		if err := left.err(len(left.budgets) > 0); err == nil || time.Since(began) >= eviction.Slice {
			return spared, err
		}
		if err := wait.Sleep(ctx, restartPause); err != nil {
			return nil, err
		}
	}
}

func (r *restarting) round(ctx context.Context) (left obstacles, spared []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	ready := map[string]bool{}
	nodes, err := r.api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return left, nil, err
	}
	for _, n := range nodes.Items {
		ready[n.Name] = slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
	}
	var owners []types.UID
	families := map[types.UID][]*corev1.Pod{}
	err = pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		return r.api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, page)
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		pod, _ := item.(*corev1.Pod)
		switch owner := metav1.GetControllerOf(pod); {
		case finished(pod) || pod.Spec.NodeName != "" && !ready[pod.Spec.NodeName]:
		case owner != nil && owner.Kind != "Node":
			if families[owner.UID] == nil {
				owners = append(owners, owner.UID)
			}
			families[owner.UID] = append(families[owner.UID], pod)
		case r.outdated(pod) && pod.DeletionTimestamp == nil:
			spared = append(spared, pod.Namespace+"/"+pod.Name)
		}
		return nil
	})
	for _, owner := range owners {
		if err == nil {
			err = r.restartOne(ctx, owner, families[owner], &left)
		}
	}
	return left, spared, err
}

// restartOne evicts at most one of an owner's pods, and adds what is still in the way to left.
func (r *restarting) restartOne(ctx context.Context, owner types.UID, pods []*corev1.Pod, left *obstacles) error {
	var next *corev1.Pod
	for _, pod := range pods {
		// One that does not serve goes first, since that costs its budget nothing.
		if r.outdated(pod) && (next == nil || serving(next) && !serving(pod)) {
			next = pod
		}
	}
	if next == nil {
		return nil
	}
	name := func(pod *corev1.Pod) string { return "pod " + pod.Namespace + "/" + pod.Name }
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil:
			left.slow = append(left.slow, name(pod)+" has not ended yet")
			return nil
		case pod.CreationTimestamp.After(r.until) && !serving(pod) && serving(next):
			left.slow = append(left.slow, name(next)+" waits for the new "+name(pod)+" to be ready")
			return nil
		}
	}
	if len(pods) < r.sizes[owner] {
		left.slow = append(left.slow, name(next)+" waits for the last one to be replaced")
		return nil
	}
	refusal := r.evict(ctx, next)
	if _, answered := refusal.(apierrors.APIStatus); answered {
		left.budgets = append(left.budgets, name(next)+" cannot be evicted: "+explain(refusal))
		return nil
	}
	r.sizes[owner], left.slow = len(pods), append(left.slow, name(next)+" has not ended yet")
	return refusal
}

// outdated reports whether a pod may have read a token, a CA or a certificate before the new key was everywhere.
func (r *restarting) outdated(pod *corev1.Pod) bool {
	if pod.Spec.NodeName == "" || pod.CreationTimestamp.After(r.until) {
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
