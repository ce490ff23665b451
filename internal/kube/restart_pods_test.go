//go:build mtest

package kube

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// stage plays the kubelet of Node w1, and the owners of some pods.
type stage struct {
	*testing.T
	c      *Client
	until  time.Time
	spared []string
}

var keyVolume = corev1.Volume{Name: "key", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "key"}}}

// owner makes one of the group apps that wants so many pods.
func (s *stage) owner(kind, name string, pods int) *metav1.OwnerReference {
	object, version := &unstructured.Unstructured{}, schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: kind}
	testkit.Must(s.T, object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"apps/v1","kind":%q,"metadata":{"name":%q},"spec":{"replicas":%d,
		"selector":{"matchLabels":{"a":"b"}},"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"i"}]}}}}`, kind, name, pods)))
	mapping, err := s.c.Mapping(s.Context(), version)
	testkit.Must(s.T, err)
	owners := s.c.dynamic.Resource(mapping.Resource).Namespace("default")
	object, err = owners.Create(s.Context(), object, metav1.CreateOptions{})
	testkit.Must(s.T, err)
	if kind == "DaemonSet" {
		// One of its Nodes is dead.
		status := fmt.Appendf(nil, `{"status":{"desiredNumberScheduled":%d,"numberMisscheduled":1}}`, pods-1)
		_, err = owners.Patch(s.Context(), name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
		testkit.Must(s.T, err)
	}
	return metav1.NewControllerRef(object, version)
}

func (s *stage) run(namespace, name, node string, owner *metav1.OwnerReference, volumes ...corev1.Volume) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Volumes: volumes, AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "c", Image: "i"}}},
	}
	if owner != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	_, err := s.c.api.CoreV1().Pods(namespace).Create(s.Context(), pod, metav1.CreateOptions{})
	testkit.Must(s.T, err)
	s.setReady(namespace, name, corev1.ConditionTrue)
}

func (s *stage) runAll(owner *metav1.OwnerReference, names ...string) {
	for _, name := range names {
		s.run("default", name, "w1", owner, keyVolume)
	}
}

func (s *stage) setReady(namespace, name string, ready corev1.ConditionStatus) {
	patch := fmt.Appendf(nil, `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":%q}]}}`, ready)
	_, err := s.c.api.CoreV1().Pods(namespace).Patch(s.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	testkit.Must(s.T, err)
}

// switchKey makes all pods so far outdated, and no later one.
func (s *stage) switchKey() {
	var err error
	s.until, err = s.c.Now(s.Context())
	testkit.Must(s.T, err)
	for now := s.until; !now.After(s.until); {
		testkit.Must(s.T, wait.Sleep(s.Context(), drainPause))
		now, err = s.c.Now(s.Context())
		testkit.Must(s.T, err)
	}
}

func (s *stage) changeLeader() { s.c.restarts = restarts{} }

// round is the first of a new call. It requires that just those pods were told to end, and ends them.
func (s *stage) round(obstacle string, want ...string) {
	s.Helper()
	left, spared, err := s.c.resumeRestarts(s.until).round(s.Context())
	testkit.Must(s.T, err)
	pods := s.c.api.CoreV1().Pods("default")
	list, err := pods.List(s.Context(), metav1.ListOptions{})
	testkit.Must(s.T, err)
	var ended []string
	for _, pod := range list.Items {
		if pod.DeletionTimestamp != nil {
			ended = append(ended, pod.Name)
			testkit.Must(s.T, pods.Delete(s.Context(), pod.Name, *metav1.NewDeleteOptions(0)))
		}
	}
	if !slices.Equal(ended, want) || !slices.Equal(spared, s.spared) {
		s.Fatalf("%v were ended, not %v, and %v spared", ended, want, spared)
	}
	if obstacle == "" {
		testkit.Must(s.T, left.err(false))
	} else {
		testkit.WantError(s.T, left.err(false), obstacle)
	}
}

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%s%02d", prefix, i))
	}
	return names
}

func testRestartPods(t *testing.T, c *Client) {
	_, err := c.api.CoreV1().Nodes().PatchStatus(t.Context(), "w1", []byte(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`))
	testkit.Must(t, err)
	eventually(t, c, func(k observed.Kube) bool { return k.Nodes["w1"].Ready })
	play := func(name string, body func(*stage)) {
		t.Run(name, func(t *testing.T) {
			s := &stage{T: t, c: c}
			s.changeLeader()
			testkit.Must(t, c.api.CoreV1().Pods("default").DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
			body(s)
		})
	}
	for _, kind := range []string{"ReplicaSet", "StatefulSet", "DaemonSet"} {
		play("the pods of a "+kind+" go one by one, whoever leads", func(s *stage) {
			a := s.owner(kind, "a", 4)
			s.runAll(a, "a1", "a2", "a3")
			s.setReady("default", "a3", corev1.ConditionFalse)
			s.run("default", "away", "gone", a, keyVolume)
			s.runAll(nil, "bare")
			s.runAll(&metav1.OwnerReference{APIVersion: "apps/v1", Kind: kind, Name: "gone", UID: "gone", Controller: new(true)}, "orphan")
			s.run("default", "keyless", "w1", s.owner(kind, "b", 1))
			s.spared = []string{"default/bare", "default/orphan"}
			s.switchKey()
			s.round("a3 has not ended", "a3")
			s.changeLeader()
			s.round(kind + " default/a, which has 3 of 4 pods")
			s.runAll(a, "new3")
			s.setReady("default", "new3", corev1.ConditionFalse)
			s.round("the new pod default/new3 to be ready")
			s.setReady("default", "new3", corev1.ConditionTrue)
			s.round("a1 has not ended", "a1")
			s.runAll(a, "new1")
			s.round("a2 has not ended", "a2")
			s.round("")
		})
	}
	play("an owner that states no number must get back to what it had", func(s *stage) {
		custom := &metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Herd", Name: "h", UID: "h", Controller: new(true)}
		s.runAll(custom, "h1", "h2")
		s.switchKey()
		s.round("h1 has not ended", "h1")
		s.round("Herd default/h, which has 1 of 2 pods")
		s.runAll(custom, "new1")
		s.round("h2 has not ended", "h2")
	})
	play("a tenth of a DaemonSet goes at once", func(s *stage) {
		set := s.owner("DaemonSet", "many", 30)
		s.runAll(set, numbered("d", 30)...)
		s.switchKey()
		s.round("d00 has not ended", "d00", "d01", "d02")
		s.round("27 of 30 pods")
		s.runAll(set, "new0", "new1")
		s.setReady("default", "new1", corev1.ConditionFalse)
		s.round("d03 has not ended", "d03")
	})
	play("not all owners are down together", func(s *stage) {
		names := numbered("single", leastOwners+2)
		var owners []*metav1.OwnerReference
		for i, name := range names {
			owners = append(owners, s.owner("ReplicaSet", name, 1))
			s.runAll(owners[i], name)
		}
		s.switchKey()
		s.round("single00 has not ended", names[:leastOwners]...)
		s.round("waits for other owners' pods")
		s.runAll(owners[0], "new0")
		s.round("has not ended", names[leastOwners])
		stuck := s.c.restarts.turns[owners[1].UID]
		stuck.at = stuck.at.Add(-turnLimit)
		s.c.restarts.turns[owners[1].UID] = stuck
		s.round("has not ended", names[leastOwners+1])
	})
	play("only the first and the last round list all namespaces", func(s *stage) {
		set := s.owner("ReplicaSet", "pair", 2)
		s.runAll(set, "p1", "p2")
		s.run("kube-system", "elsewhere", "w1", nil, keyVolume)
		s.switchKey()
		s.spared = []string{"kube-system/elsewhere"}
		s.round("p1 has not ended", "p1")
		s.runAll(set, "new1")
		s.spared = nil
		s.round("p2 has not ended", "p2")
		s.spared = []string{"kube-system/elsewhere"}
		s.round("")
	})
}
