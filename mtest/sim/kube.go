package sim

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/internal/eviction"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

const (
	// nodeGrace is how long a Node stays Ready without word from its kubelet.
	nodeGrace = 40 * time.Second
	// fairChance is how long the API server must have answered before a kubelet's silence is the kubelet's fault.
	fairChance    = 20 * time.Second
	dnsDeployment = "Deployment/kube-system/cluster-dns"
)

var errNoAPI = errors.New("no API server answers")

// kubeModel is what the API servers hold.
type kubeModel struct {
	// used means that etcd holds data of Kubernetes.
	used, controlPlaneReady bool
	nodes                   []*kubeNode
	objects                 map[string]state.Object
}

type kubeNode struct {
	observed.KubeNode
	name      string
	renewedAt time.Time
	// drained means that Slipway has drained it, and not uncordoned it since.
	drained bool
}

func (k *kubeModel) node(name string) *kubeNode {
	for _, n := range k.nodes {
		if n.name == name {
			return n
		}
	}
	return nil
}

func (w *world) createNode(name string) {
	n := &kubeNode{name: name, KubeNode: observed.KubeNode{UID: strconv.Itoa(w.unique())}}
	n.Marks.Labels = map[string]string{"kubernetes.io/hostname": name}
	w.kube.nodes = append(w.kube.nodes, n)
	w.updated(n)
}

func (w *world) updated(n *kubeNode) {
	n.ResourceVersion = strconv.Itoa(w.unique())
	w.wake()
}

func (w *world) deleteNode(n *kubeNode) {
	w.kube.nodes = slices.DeleteFunc(w.kube.nodes, func(other *kubeNode) bool { return other == n })
	w.wake()
}

func nodeName(kubelet *unit) string {
	for _, arg := range kubelet.started.Args {
		if name, found := strings.CutPrefix(arg, "--hostname-override="); found {
			return name
		}
	}
	return ""
}

// advanceKube plays the kubelets and the controller manager.
func (w *world) advanceKube() {
	k := &w.kube
	if w.serving().api == 0 || w.etcd.noSpace {
		return
	}
	k.used = true
	for _, h := range w.hosts {
		if !h.reachesAPI() {
			continue
		}
		if !k.controlPlaneReady && h.healthy(service.ControllerManager) {
			k.controlPlaneReady = true
			w.wake()
		}
		kubelet := h.unit(service.Kubelet)
		if !kubelet.working() || kubelet.flaw == deaf {
			continue
		}
		name := nodeName(kubelet)
		if !kubelet.registered && k.node(name) == nil {
			w.logf("  %s registers Node %s", h.name, name)
			w.createNode(name)
		}
		kubelet.registered = true
		if n := k.node(name); n != nil {
			n.renewedAt = w.now
			if ready := h.hasRuntime() && h.unit(service.PodNetwork) != nil; ready && (!n.Ready || n.BootID != strconv.Itoa(h.boots)) {
				n.Ready, n.BootID = true, strconv.Itoa(h.boots)
				w.updated(n)
			}
		}
	}
	for _, n := range k.nodes {
		if n.Ready && w.now.Sub(n.renewedAt) > nodeGrace {
			n.Ready = false
			w.updated(n)
		}
	}
}

func (c *controller) reachesAPI() bool {
	return slices.ContainsFunc(c.w.hosts, func(h *host) bool { return h.healthy(service.APIServer) && c.tunnels(h) })
}

func (c *controller) watchKube() observed.Kube {
	if !c.reachesAPI() {
		return observed.Kube{Unknown: errNoAPI.Error()}
	}
	k := &c.w.kube
	seen := observed.Kube{ControlPlaneReady: k.controlPlaneReady, Nodes: map[string]observed.KubeNode{}, Objects: maps.Clone(k.objects)}
	for _, n := range k.nodes {
		seen.Nodes[n.name] = n.KubeNode
		if _, deployed := k.objects[dnsDeployment]; deployed && n.Ready {
			seen.DNSReplicas = 1
		}
	}
	return seen
}

// kubeClient is one operation's way to the API server. It follows internal/kube.
type kubeClient struct{ *run }

func (c kubeClient) change(act action, effect func()) error {
	c.travel()
	defer c.refresh()
	if !c.c.reachesAPI() {
		return errNoAPI
	}
	if c.w.etcd.noSpace {
		return errors.New("etcdserver: mvcc: database space exceeded")
	}
	err := c.act(act, func() error {
		effect()
		return nil
	})
	if c.losesAnswer() {
		return errAnswerLost
	}
	return err
}

func (c kubeClient) refresh() { c.c.seenKube = c.c.watchKube() }

func (c kubeClient) Apply(_ context.Context, ref observed.ObjectRef, manifest []byte) (object state.Object, err error) {
	err = c.change(action{verb: applyObject}, func() {
		if object = c.w.kube.objects[ref.Key()]; object.UID == "" {
			object.UID = strconv.Itoa(c.w.unique())
		}
		if fields := service.Digest(manifest); fields != object.Fields {
			object.Fields = fields
			object.Generation++
		}
		c.w.kube.objects[ref.Key()] = object
	})
	return object, err
}

func (c kubeClient) MarkNode(_ context.Context, name, resourceVersion string, marks observed.Marks, podRanges []netip.Prefix) error {
	return c.change(action{verb: markNode, node: name}, func() {
		if n := c.w.kube.node(name); n != nil && n.ResourceVersion == resourceVersion {
			if n.Marks = marks; len(podRanges) > 0 {
				n.PodCIDR = podRanges[0].String()
			}
			c.w.updated(n)
		}
	})
}

func (c kubeClient) AwaitNode(_ context.Context, name string, timeout time.Duration) (bool, error) {
	defer c.refresh()
	for deadline := c.w.now.Add(timeout); ; c.sleep(tick) {
		switch answers := c.c.reachesAPI(); {
		case answers && c.w.kube.node(name) != nil:
			return true, nil
		case c.w.now.Before(deadline):
		case answers:
			return false, nil
		default:
			return false, errNoAPI
		}
	}
}

func (c kubeClient) AwaitKubelet(_ context.Context, name string, ready bool, timeout time.Duration) error {
	defer c.refresh()
	began := c.w.now
	for answeringSince := began; ; c.sleep(tick) {
		if n := c.w.kube.node(name); !c.c.reachesAPI() {
			answeringSince = c.w.now
		} else if n != nil && n.renewedAt.After(began) && (n.Ready || !ready) {
			return nil
		}
		switch {
		case c.w.now.Sub(began) < timeout:
		case c.w.now.Sub(answeringSince) < fairChance:
			return errNoAPI
		default:
			return &service.Failure{Service: service.Kubelet, Reason: "runs, but has not renewed its Lease"}
		}
	}
}

func (c kubeClient) Cordon(_ context.Context, name string) error {
	return c.change(action{verb: drain, node: name}, func() {
		if n := c.w.kube.node(name); n != nil && !n.Unschedulable {
			n.Unschedulable, n.Marks.Annotations = true, with(n.Marks.Annotations, observed.CordonAnnotation, "true")
			c.w.updated(n)
		}
	})
}

func (c kubeClient) TryDrain(_ context.Context, policy eviction.Policy) error {
	if slices.ContainsFunc(c.w.hosts, func(h *host) bool { return h.name == policy.Node && h.budgetRefuses }) {
		return &eviction.Blocked{Obstacles: "a budget refuses", Refused: true}
	}
	return nil
}

func (c kubeClient) RenewDaemonPods(context.Context, string) error { return nil }

func (c kubeClient) Drain(ctx context.Context, policy eviction.Policy) error {
	if err := c.Cordon(ctx, policy.Node); err != nil {
		return err
	}
	if c.TryDrain(ctx, policy) != nil {
		c.sleep(max(policy.Limit, 0))
		return &eviction.Blocked{Obstacles: "a budget refuses"}
	}
	// Evictions take long enough for a person to think again.
	c.confirmedFile = false
	if c.w.chaos.active && c.w.chance(40) {
		c.w.after(tick, func() { c.w.inject([]fault{revert, revert, pause}, c.w.anyAim) })
	}
	c.sleep(c.w.between(time.Second, 8*time.Second))
	if n := c.w.kube.node(policy.Node); n != nil {
		n.drained = true
	}
	c.drained = true
	return nil
}

// Metrics is empty, since the model has no deprecated API.
func (kubeClient) Metrics(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("")), nil
}

func (c kubeClient) Uncordon(_ context.Context, name string) error {
	return c.change(action{verb: uncordon, node: name}, func() {
		if n := c.w.kube.node(name); n != nil && n.Marks.Annotations[observed.CordonAnnotation] == "true" {
			c.checkUncordon(n)
			n.drained = false
			n.Unschedulable, n.Marks.Annotations = false, with(n.Marks.Annotations, observed.CordonAnnotation, "")
			c.w.updated(n)
		}
	})
}

func (c kubeClient) DeleteNode(_ context.Context, name, uid string) error {
	return c.change(action{verb: deleteNode, node: name}, func() {
		if n := c.w.kube.node(name); n != nil && n.UID == uid {
			c.w.deleteNode(n)
		}
	})
}

// with copies a map that earlier observations still hold, and sets a key. An empty value deletes it.
func with(marks map[string]string, key, value string) map[string]string {
	copied := map[string]string{key: value}
	maps.Copy(copied, marks)
	if copied[key] = value; value == "" {
		delete(copied, key)
	}
	return copied
}
