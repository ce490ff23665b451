//go:build mtest

package kube

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// testRestartPods plays the kubelet of Node w1, and the owner of some pods.
func testRestartPods(t *testing.T, c *Client) {
	ctx, pods := t.Context(), c.api.CoreV1().Pods("default")
	setReady := func(name string, ready corev1.ConditionStatus) {
		patch := fmt.Appendf(nil, `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":%q}]}}`, ready)
		_, err := pods.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		testkit.Must(t, err)
	}
	run := func(name, node, owner string, volumes ...corev1.Volume) {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.PodSpec{NodeName: node, Volumes: volumes, AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "c", Image: "i"}}},
		}
		if owner != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: types.UID(owner), Controller: new(true)}}
		}
		_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
		testkit.Must(t, err)
		setReady(name, corev1.ConditionTrue)
	}
	_, err := c.api.CoreV1().Nodes().PatchStatus(ctx, "w1", []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`))
	testkit.Must(t, err)
	testkit.Must(t, pods.DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	key := corev1.Volume{Name: "key", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "key"}}}
	for _, name := range []string{"a1", "a2", "a3"} {
		run(name, "w1", "a", key)
	}
	setReady("a3", corev1.ConditionFalse)
	run("away", "gone", "a", key)
	run("bare", "w1", "", key)
	run("keyless", "w1", "b")

	until, err := c.Now(ctx)
	testkit.Must(t, err)
	for now := until; !now.After(until); {
		testkit.Must(t, wait.Sleep(ctx, drainPause))
		now, err = c.Now(ctx)
		testkit.Must(t, err)
	}
	r := restarting{draining: draining{Client: c}, until: until, sizes: map[types.UID]int{}}
	// round requires that just those pods were told to end, and ends them.
	round := func(obstacle string, want ...string) {
		t.Helper()
		left, spared, err := r.round(ctx)
		testkit.Must(t, err)
		if obstacle == "" {
			testkit.Must(t, left.err(false))
		} else {
			testkit.WantError(t, left.err(false), obstacle)
		}
		list, err := pods.List(ctx, metav1.ListOptions{})
		testkit.Must(t, err)
		var ended []string
		for _, pod := range list.Items {
			if pod.DeletionTimestamp != nil {
				ended = append(ended, pod.Name)
				testkit.Must(t, pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
			}
		}
		if !slices.Equal(ended, want) || !slices.Equal(spared, []string{"default/bare"}) {
			t.Fatalf("%v were ended, not %v, and %v spared", ended, want, spared)
		}
	}
	round("a3 has not ended", "a3")
	round("the last one to be replaced")
	run("new3", "w1", "a", key)
	setReady("new3", corev1.ConditionFalse)
	round("the new pod default/new3 to be ready")
	setReady("new3", corev1.ConditionTrue)
	round("a1 has not ended", "a1")
	run("new1", "w1", "a", key)
	round("a2 has not ended", "a2")
	round("")
}
