package kube

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

// end tries once to be rid of a pod, and returns how it is still in the way.
func (d *draining) end(ctx context.Context, pod *corev1.Pod, nodeReady corev1.ConditionStatus) (obstacles, error) {
	name := "pod " + pod.Namespace + "/" + pod.Name
	dead := d.Unreachable && nodeReady == corev1.ConditionUnknown
	// A pod's deletion time is the end of its grace period.
	overdue := nodeReady != corev1.ConditionTrue && pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Time.Before(time.Now())
	var ending obstacles
	if !dead && !overdue {
		ending.slow = []string{name + " has not ended yet"}
	}
	switch {
	case pod.DeletionTimestamp != nil:
		return ending, nil
	case dead:
		return ending, d.deletePod(ctx, pod, d.dryRun)
	case ownedBy(pod, "Job") && selects(d.ProtectedJobPods, pod.Labels):
		return obstacles{jobs: []string{fmt.Sprintf("%s runs Job %s, and is protected", name, metav1.GetControllerOf(pod).Name)}}, nil
	case ownedBy(pod, "Job"):
		return ending, d.deletePod(ctx, pod, d.dryRun)
	}

	refusal := d.evict(ctx, pod)
	// A pod under two budgets is refused with status 500, and a webhook may refuse with any.
	if _, answered := refusal.(apierrors.APIStatus); !answered {
		return ending, refusal
	}
	if apierrors.IsTooManyRequests(refusal) && d.ProtectedNamespaces != nil {
		namespace, err := d.api.CoreV1().Namespaces().Get(ctx, pod.Namespace, metav1.GetOptions{})
		if err != nil {
			return ending, err
		}
		if !selects(d.ProtectedNamespaces, namespace.Labels) {
			return ending, d.deletePod(ctx, pod, d.dryRun)
		}
	}
	return obstacles{budgets: []string{name + " cannot be evicted: " + explain(refusal)}}, nil
}

// deletion spares a StatefulSet's next pod, which has the same name on another node.
func deletion(pod *corev1.Pod, dryRun bool) *metav1.DeleteOptions {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

func (d *draining) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: deletion(pod, d.dryRun)}
	// client-go would sit out a refusal's Retry-After, ten times over, and lose its reason.
	err := d.api.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (c *Client) deletePod(ctx context.Context, pod *corev1.Pod, dryRun bool) error {
	err := c.api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *deletion(pod, dryRun))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// RenewDaemonPods deletes a Node's pods of DaemonSets with the strategy OnDelete, so that they come back up to date.
func (c *Client) RenewDaemonPods(ctx context.Context, node string) error {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	pods, err := c.podsOn(ctx, node)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if !ownedBy(&pod, "DaemonSet") {
			continue
		}
		set, err := c.api.AppsV1().DaemonSets(pod.Namespace).Get(ctx, metav1.GetControllerOf(&pod).Name, metav1.GetOptions{})
		if err == nil && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			err = c.deletePod(ctx, &pod, false)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}

func (c *Client) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	list, err := c.api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func ownedBy(pod *corev1.Pod, kind string) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == kind
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func idle(pod *corev1.Pod) bool { return finished(pod) || pod.Status.Phase == corev1.PodPending }

// selects errs towards protecting: a selector that is nil or broken selects all.
func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err != nil || parsed.Matches(set)
}

// explain prefers the part of a refusal that names the budget.
func explain(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}
	return err.Error()
}
