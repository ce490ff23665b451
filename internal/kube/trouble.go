package kube

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// troubleSink keeps a field at the trouble of the first pod, by name, that has any.
func troubleSink(field *string) sink {
	troubles := map[string]string{}
	note := func(object metav1.Object) {
		delete(troubles, object.GetName())
		if pod, ok := object.(*corev1.Pod); ok && podTrouble(pod) != "" {
			troubles[pod.Name] = "pod " + pod.Name + " " + podTrouble(pod)
		}
	}
	publish := func() bool {
		old := *field
		if *field = ""; len(troubles) > 0 {
			*field = troubles[slices.Min(slices.Collect(maps.Keys(troubles)))]
		}
		return *field != old
	}
	return sink{
		put: func(object metav1.Object) bool {
			note(object)
			return publish()
		},
		remove: func(object metav1.Object) bool {
			delete(troubles, object.GetName())
			return publish()
		},
		replace: func(objects []metav1.Object) bool {
			clear(troubles)
			for _, object := range objects {
				note(object)
			}
			return publish()
		},
	}
}

// podTrouble says why a pod does not run, or is empty.
func podTrouble(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return "fits no node: " + c.Message
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		waiting, ended := c.State.Waiting, cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch {
		case c.State.Running != nil:
		case ended != nil:
			return fmt.Sprintf("on %s exited with %d: %s", pod.Spec.NodeName, ended.ExitCode, cmp.Or(ended.Message, ended.Reason))
		case waiting != nil:
			return fmt.Sprintf("on %s waits: %s", pod.Spec.NodeName, cmp.Or(waiting.Message, waiting.Reason))
		}
	}
	return ""
}
