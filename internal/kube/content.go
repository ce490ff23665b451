package kube

import (
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/state"
)

// startFeeds begins to fill every part of observed.Kube. The caller holds the lock.
func (c *Client) startFeeds() {
	const system = metav1.NamespaceSystem
	live := &c.live
	*live = observed.Kube{Nodes: map[string]observed.KubeNode{}, Objects: map[string]state.Object{}}

	c.nodeFeed = startFeed(c, "the Nodes", c.api.CoreV1().Nodes(), scope{}, nodeSink(live.Nodes))
	startFeed(c, "ServiceAccount/kube-system/default", c.api.CoreV1().ServiceAccounts(system), named("default"),
		fieldSink(&live.ControlPlaneReady, func(*corev1.ServiceAccount) bool { return true }))
	startFeed(c, "Deployment/kube-system/cluster-dns", c.api.AppsV1().Deployments(system), named("cluster-dns"), dnsSink(live))
	startFeed(c, "the pods of cluster DNS", c.api.CoreV1().Pods(system), scope{labels: "cke.cybozu.com/appname=cluster-dns"}, troubleSink(&live.DNSTrouble))
	startFeed(c, "EndpointSlice/default/kubernetes", c.api.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault), named("kubernetes"),
		fieldSink(&live.APIEndpoints, readyAddresses))
	startFeed(c, "EndpointSlice/kube-system/cke-etcd", c.api.DiscoveryV1().EndpointSlices(system), named("cke-etcd"),
		fieldSink(&live.EtcdEndpoints, readyAddresses))
	c.objectFeeds = map[string]*feed{}
	for _, ref := range c.options.Objects {
		if key := ref.Key(); c.objectFeeds[key] == nil {
			c.objectFeeds[key] = startFeed(c, key, c.resource(ref), named(ref.Name), objectSink(live.Objects, key))
		}
	}
	c.restartDNSFeed()
}

func (c *Client) stopFeeds() {
	for _, f := range c.feeds {
		f.end()
	}
	c.feeds, c.nodeFeed, c.dnsFeed, c.objectFeeds, c.live = nil, nil, nil, nil, observed.Kube{}
}

func (c *Client) restartDNSFeed() {
	if c.dnsFeed != nil {
		c.dnsFeed.end()
		c.feeds = slices.DeleteFunc(c.feeds, func(f *feed) bool { return f == c.dnsFeed })
	}
	c.dnsFeed, c.live.UpstreamDNS = nil, ""
	if namespace, name, _ := strings.Cut(c.dnsService, "/"); namespace != "" && name != "" {
		c.dnsFeed = startFeed(c, "Service/"+c.dnsService, c.api.CoreV1().Services(namespace), named(name), fieldSink(&c.live.UpstreamDNS, clusterIP))
	}
}

// singleSink is for a feed of at most one object. set gets nil while there is none.
func singleSink(set func(metav1.Object) bool) sink {
	return sink{
		put:    set,
		remove: func(metav1.Object) bool { return set(nil) },
		replace: func(objects []metav1.Object) bool {
			if len(objects) == 0 {
				return set(nil)
			}
			return set(objects[0])
		},
	}
}

// fieldSink keeps a field at what read makes of the object, and at zero while there is none.
func fieldSink[O metav1.Object, V any](field *V, read func(O) V) sink {
	return singleSink(func(object metav1.Object) bool {
		var value V
		if typed, ok := object.(O); ok {
			value = read(typed)
		}
		changed := !reflect.DeepEqual(*field, value)
		*field = value
		return changed
	})
}

func dnsSink(live *observed.Kube) sink {
	return singleSink(func(object metav1.Object) bool {
		replicas, rolling := 0, false
		if d, ok := object.(*appsv1.Deployment); ok {
			// Until its controller has seen a new template, the status counts the old pods as updated.
			replicas = int(d.Status.AvailableReplicas)
			rolling = d.Status.ObservedGeneration < d.Generation || d.Status.Replicas > d.Status.UpdatedReplicas
		}
		changed := live.DNSReplicas != replicas || live.DNSRolling != rolling
		live.DNSReplicas, live.DNSRolling = replicas, rolling
		return changed
	})
}

func objectSink(objects map[string]state.Object, key string) sink {
	return singleSink(func(object metav1.Object) bool {
		old, existed := objects[key]
		if object == nil {
			delete(objects, key)
			return existed
		}
		objects[key] = objectState(object)
		return objects[key] != old
	})
}

func nodeSink(nodes map[string]observed.KubeNode) sink {
	put := func(object metav1.Object) bool {
		node, ok := object.(*corev1.Node)
		if !ok {
			return false
		}
		old, trimmed := nodes[node.Name], trimNode(node)
		nodes[node.Name] = trimmed
		old.ResourceVersion = trimmed.ResourceVersion
		return !reflect.DeepEqual(old, trimmed)
	}
	return sink{
		put: put,
		remove: func(object metav1.Object) bool {
			delete(nodes, object.GetName())
			return true
		},
		replace: func(objects []metav1.Object) bool {
			changed, listed := false, make(map[string]bool, len(objects))
			for _, object := range objects {
				listed[object.GetName()] = true
				changed = put(object) || changed
			}
			for name := range nodes {
				if !listed[name] {
					delete(nodes, name)
					changed = true
				}
			}
			return changed
		},
	}
}

func trimNode(node *corev1.Node) observed.KubeNode {
	trimmed := observed.KubeNode{
		UID:             string(node.UID),
		ResourceVersion: node.ResourceVersion,
		Message:         "the kubelet has not reported yet",
		BootID:          node.Status.NodeInfo.BootID,
		KubeletVersion:  strings.TrimPrefix(node.Status.NodeInfo.KubeletVersion, "v"),
		Unschedulable:   node.Spec.Unschedulable,
		PodCIDR:         node.Spec.PodCIDR,
		Marks:           observed.Marks{Labels: node.Labels, Annotations: node.Annotations, Taints: node.Spec.Taints},
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type != corev1.NodeReady {
			continue
		}
		if trimmed.Ready = condition.Status == corev1.ConditionTrue; trimmed.Ready {
			trimmed.Message = ""
		} else if condition.Message != "" {
			trimmed.Message = condition.Message
		}
	}
	return trimmed
}

func readyAddresses(slice *discoveryv1.EndpointSlice) []string {
	var addresses []string
	for _, endpoint := range slice.Endpoints {
		if ready := endpoint.Conditions.Ready; ready == nil || *ready {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

func clusterIP(service *corev1.Service) string {
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		return ""
	}
	return service.Spec.ClusterIP
}
