package smoke

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// scheduledPod is the one pod that is left to the scheduler, which may choose among schedulerChoice nodes.
	scheduledPod    = "scheduled"
	schedulerChoice = 10
)

// askScheduler creates its pod only if one of the nodes has room. Otherwise the scheduler might evict
// a pod of lower priority, which only a PriorityClass can forbid.
func (r *run) askScheduler(ctx context.Context, nodes []*node) error {
	for _, n := range nodes {
		held, err := r.api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
			FieldSelector: "spec.nodeName=" + n.name + ",status.phase!=Succeeded,status.phase!=Failed",
		})
		if err != nil {
			return fmt.Errorf("list the pods on %s: %w", n.name, err)
		}
		if len(held.Items) >= n.maxPods {
			continue
		}
		if _, err := r.pods().Create(ctx, r.podForScheduler(nodes), metav1.CreateOptions{}); err != nil && ctx.Err() == nil {
			r.report.Cluster.fail(Scheduler, "the pod was not created: "+err.Error(), admissionRemedy)
		}
		return nil
	}
	r.report.Cluster.skip(Scheduler, "the nodes have no room for a further pod")
	return nil
}

// podForScheduler may go to any of the nodes. It only pauses.
func (r *run) podForScheduler(nodes []*node) *corev1.Pod {
	var choice corev1.NodeSelector
	for _, n := range nodes {
		choice.NodeSelectorTerms = append(choice.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{n.name}},
		}})
	}
	pod := r.podOn(&node{pod: scheduledPod})
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &choice}}
	pod.Spec.Containers[0].Args = nil
	return pod
}

func (r *run) judgeScheduler(pod *corev1.Pod) {
	switch checks := r.report.Cluster; {
	case checks.Of(Scheduler).Reason != "": // It was not created.
	case pod == nil:
		checks.fail(Scheduler, podGone, podGoneRemedy)
	case pod.Spec.NodeName != "":
		checks.pass(Scheduler)
	default:
		reason := "a pod was given no node"
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled {
				reason += ": " + c.Message
			}
		}
		checks.fail(Scheduler, reason, "check kube-scheduler in `ckecli status`, and `journalctl -u cke-kube-scheduler` on the control planes")
	}
}
