//go:build mtest

package kube

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/kube/kubetest"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func startAPIServer(t *testing.T) Options {
	server := kubetest.Start(t)
	return Options{Dial: server.Dial, TLS: server.TLS}
}

func TestWithRealAPIServer(t *testing.T) {
	options := startAPIServer(t)
	options.Objects = []observed.ObjectRef{configMap}
	c, ctx := New(options), t.Context()
	defer c.Close()
	c.SetDNSService("default/kubernetes")
	c.SetServers([]string{"cp1"})
	eventually(t, c, func(k observed.Kube) bool { return k.UpstreamDNS == "10.68.0.1" && len(k.APIEndpoints) == 1 })
	c.SetServers(nil)
	began := time.Now()
	c.SetServers([]string{"cp2"})
	testkit.Must(t, c.AwaitSync(ctx))
	t.Log("synced in", time.Since(began))

	nodes := c.api.CoreV1().Nodes()
	_, err := nodes.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w1"}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	eventually(t, c, func(k observed.Kube) bool { return len(k.Nodes) == 1 })
	node := func() observed.KubeNode { return c.Observe().Nodes["w1"] }

	t.Run("apply", func(t *testing.T) {
		manifest := []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"dns","namespace":"kube-system"},"data":{"a":"1"}}`)
		applied, err := c.Apply(ctx, configMap, manifest)
		testkit.Must(t, err)
		if seen := c.Observe().Objects[configMap.Key()]; seen != applied || seen.Fields == "" {
			t.Fatalf("applied %+v, saw %+v", applied, seen)
		}
		_, err = c.resource(configMap).Patch(ctx, "dns", types.MergePatchType, []byte(`{"data":{"a":"2"}}`), metav1.PatchOptions{FieldManager: "person"})
		testkit.Must(t, err)
		eventually(t, c, func(k observed.Kube) bool { return k.Unknown == "" && k.Objects[configMap.Key()] != applied })
		for range 2 {
			again, err := c.Apply(ctx, configMap, manifest)
			testkit.Must(t, err)
			if seen := c.Observe().Objects[configMap.Key()]; again != applied || seen != applied {
				t.Fatalf("first %+v, then %+v, saw %+v", applied, again, seen)
			}
		}
	})

	t.Run("a Service's leaked address", func(t *testing.T) {
		apply := func(name, address string) error {
			_, err := c.api.NetworkingV1().IPAddresses().Create(ctx, &networkingv1.IPAddress{
				ObjectMeta: metav1.ObjectMeta{Name: address},
				Spec:       networkingv1.IPAddressSpec{ParentRef: &networkingv1.ParentReference{Resource: "services", Namespace: "default", Name: "owner"}},
			}, metav1.CreateOptions{})
			testkit.Must(t, err)
			_, err = c.Apply(ctx, observed.ObjectRef{Version: "v1", Resource: "services", Kind: "Service", Namespace: "default", Name: name},
				fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Service","metadata":{"name":%q},"spec":{"clusterIP":%q,"ports":[{"port":53}]}}`, name, address))
			return err
		}
		testkit.WantError(t, apply("other", "10.68.0.11"), "already allocated")
		testkit.Must(t, apply("owner", "10.68.0.10"))
	})

	t.Run("marks", func(t *testing.T) {
		old := node().ResourceVersion
		marks := observed.Marks{Labels: map[string]string{"a/b": "c"}, Taints: []corev1.Taint{{Key: "k", Effect: corev1.TaintEffectNoSchedule}}}
		testkit.Must(t, c.MarkNode(ctx, "w1", old, marks, slipway.ParseSubnets("10.1.0.0/24,fd00:1::/64")))
		testkit.Must(t, c.MarkNode(ctx, "w1", old, observed.Marks{}, nil))
		if n := node(); n.Marks.Labels["a/b"] != "c" || len(n.Marks.Taints) != 1 || n.PodCIDR != "10.1.0.0/24" {
			t.Fatalf("after a fresh and a stale call: %+v", n)
		}
		testkit.Must(t, c.MarkNode(ctx, "w1", node().ResourceVersion, observed.Marks{}, nil))
		if n := node(); len(n.Marks.Labels)+len(n.Marks.Taints) != 0 || n.PodCIDR == "" {
			t.Fatalf("after clearing: %+v", n)
		}
	})

	t.Run("drain", func(t *testing.T) { testDrain(t, c) })
	t.Run("restart pods", func(t *testing.T) { testRestartPods(t, c) })

	t.Run("kubelet", func(t *testing.T) {
		if err := c.AwaitKubelet(ctx, "w1", false, 0); !errors.As(err, new(*service.Failure)) {
			t.Fatalf("without a Lease: %v", err)
		}
		lease := observed.ObjectRef{Group: "coordination.k8s.io", Version: "v1", Resource: "leases", Namespace: corev1.NamespaceNodeLease, Name: "w1"}
		done := make(chan error)
		go func() { done <- c.AwaitKubelet(ctx, "w1", false, time.Minute) }()
		for {
			_, err := c.Apply(ctx, lease, fmt.Appendf(nil, `{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","metadata":{"name":"w1"},"spec":{"renewTime":%q}}`,
				time.Now().Format(metav1.RFC3339Micro)))
			testkit.Must(t, err)
			select {
			case err := <-done:
				testkit.Must(t, err)
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})

	t.Run("delete", func(t *testing.T) {
		testkit.Must(t, c.DeleteNode(ctx, "w1", "another"))
		_, err := nodes.Get(ctx, "w1", metav1.GetOptions{})
		testkit.Must(t, err)
		uid := node().UID
		for range 2 {
			testkit.Must(t, c.DeleteNode(ctx, "w1", uid))
			if k := c.Observe(); k.Unknown != "" || len(k.Nodes) != 0 {
				t.Fatalf("after the deletion: %+v", k)
			}
		}
	})
}
