package op_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// kubernetes holds Nodes and the objects that were applied.
type kubernetes struct {
	world       *world
	watchBroken bool
	// budgetBlocks makes a drain cordon its Node and then fail.
	budgetBlocks bool
	nodes        map[string]observed.KubeNode
	objects      map[string]state.Object
	// metrics is what every API server exports.
	metrics string
}

func (k *kubernetes) Metrics(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(k.metrics)), nil
}

func (k *kubernetes) observe() observed.Kube {
	switch {
	case !k.world.serves(service.APIServer):
		return observed.Kube{Unknown: "no API server is healthy"}
	case k.watchBroken:
		return observed.Kube{Unknown: "the watch is broken"}
	}
	ready := map[string]bool{}
	for _, h := range k.world.hosts {
		if !h.alive(service.Kubelet) {
			continue
		}
		if _, exists := k.nodes[h.name]; !exists && h.units[service.Kubelet].unregistered {
			k.nodes[h.name] = observed.KubeNode{UID: h.address}
		}
		h.units[service.Kubelet].unregistered, ready[h.name] = false, h.alive(service.PodNetwork)
	}
	seen := observed.Kube{ControlPlaneReady: k.world.serves(service.ControllerManager), Nodes: map[string]observed.KubeNode{}, Objects: maps.Clone(k.objects)}
	for name, node := range k.nodes {
		node.Ready = ready[name]
		seen.Nodes[name] = node
	}
	if _, exists := k.objects["Deployment/kube-system/cluster-dns"]; exists && k.world.serves(service.Proxy) {
		seen.DNSReplicas = 1
	}
	return seen
}

func (k *kubernetes) write(do func()) error {
	if !k.world.serves(service.APIServer) {
		return errors.New("no API server is healthy")
	}
	do()
	return nil
}

func (k *kubernetes) changeNode(name string, change func(*observed.KubeNode)) error {
	return k.write(func() {
		if node, exists := k.nodes[name]; exists {
			node.Marks.Labels, node.Marks.Annotations = copyOf(node.Marks.Labels), copyOf(node.Marks.Annotations)
			change(&node)
			k.nodes[name] = node
		}
	})
}

func copyOf(marks map[string]string) map[string]string {
	copied := map[string]string{}
	maps.Copy(copied, marks)
	return copied
}

func (k *kubernetes) Apply(_ context.Context, ref observed.ObjectRef, manifest []byte) (state.Object, error) {
	object := state.Object{UID: ref.Key(), Generation: k.objects[ref.Key()].Generation + 1, Fields: service.Digest(manifest)}
	return object, k.write(func() { k.objects[ref.Key()] = object })
}

func (k *kubernetes) MarkNode(_ context.Context, name, _ string, marks observed.Marks, podRanges []netip.Prefix) error {
	podCIDR := strings.Trim(fmt.Sprint(podRanges), "[]") // The model keeps all of them in one field, for scenarios to show.
	return k.changeNode(name, func(node *observed.KubeNode) { node.Marks, node.PodCIDR = marks, cmp.Or(podCIDR, node.PodCIDR) })
}

func (k *kubernetes) AwaitNode(_ context.Context, name string, _ time.Duration) (bool, error) {
	seen := k.observe()
	if seen.Unknown != "" {
		return false, errors.New(seen.Unknown)
	}
	_, exists := seen.Nodes[name]
	return exists, nil
}

func (k *kubernetes) AwaitKubelet(ctx context.Context, name string, ready bool, timeout time.Duration) error {
	exists, err := k.AwaitNode(ctx, name, timeout)
	if err == nil && (!exists || ready && !k.observe().Nodes[name].Ready) {
		return &service.Failure{Service: service.Kubelet, Reason: "runs, but its Node is not Ready"}
	}
	return err
}

func (k *kubernetes) Cordon(_ context.Context, name string) error {
	return k.changeNode(name, func(node *observed.KubeNode) {
		node.Unschedulable, node.Marks.Annotations[observed.CordonAnnotation] = true, "true"
	})
}

func (k *kubernetes) TryDrain(_ context.Context, policy eviction.Policy) error {
	if k.budgetBlocks && policy.ProtectedNamespaces == nil {
		return &eviction.Blocked{Obstacles: "a disruption budget forbids the eviction", Refused: true}
	}
	return nil
}

func (k *kubernetes) Drain(ctx context.Context, policy eviction.Policy) error {
	return cmp.Or(k.Cordon(ctx, policy.Node), k.TryDrain(ctx, policy))
}

func (k *kubernetes) RenewDaemonPods(context.Context, string) error { return nil }

func (k *kubernetes) Uncordon(_ context.Context, name string) error {
	return k.changeNode(name, func(node *observed.KubeNode) {
		node.Unschedulable = false
		delete(node.Marks.Annotations, observed.CordonAnnotation)
	})
}

func (k *kubernetes) DeleteNode(_ context.Context, name, uid string) error {
	return k.write(func() {
		if k.nodes[name].UID == uid {
			delete(k.nodes, name)
		}
	})
}
