package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTroubleOfPods(t *testing.T) {
	pod := func(name string, now, before corev1.ContainerState) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: "w1"},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: now, LastTerminationState: before}}},
		}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	backOff := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	crashed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 128, Message: "no such cgroup"}}
	homeless := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "b"}, Status: corev1.PodStatus{
		Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "all are tainted"}},
	}}

	var trouble string
	to := troubleSink(&trouble)
	expect := func(changed bool, want string) {
		t.Helper()
		if !changed || trouble != want {
			t.Fatalf("changed is %t and the trouble %q, want %q", changed, trouble, want)
		}
	}
	expect(to.replace([]metav1.Object{homeless, pod("a", backOff, crashed)}), "pod a on w1 exited with 128: no such cgroup")
	expect(to.put(pod("a", running, crashed)), "pod b fits no node: all are tainted")
	expect(to.remove(homeless), "")
}
