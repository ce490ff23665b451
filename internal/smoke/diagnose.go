package smoke

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/service"
)

const (
	podGone       = "something else deleted the pod"
	podGoneRemedy = "run the test again when no node is being drained"
)

// diagnose says why a pod does not run, and what to do. It takes nil for one that is gone.
func (r *run) diagnose(ctx context.Context, pod *corev1.Pod) (reason, remedy string) {
	if pod == nil {
		return podGone, podGoneRemedy
	}
	facts := []string{"the pod is " + string(pod.Status.Phase), pod.Status.Reason, pod.Status.Message}
	for _, c := range pod.Status.ContainerStatuses {
		if waiting := c.State.Waiting; waiting != nil {
			facts = append(facts, waiting.Reason, waiting.Message)
		} else if ended := c.State.Terminated; ended != nil {
			facts = append(facts, fmt.Sprintf("%s, exit code %d", ended.Reason, ended.ExitCode), strings.TrimSpace(ended.Message))
		}
	}
	if warning := r.lastWarning(ctx, pod); !slices.Contains(facts, warning) {
		facts = append(facts, warning)
	}
	reason = strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), ": ")

	switch has := func(text string) bool { return strings.Contains(reason, text) }; {
	case has(`unknown command "smoke"`):
		return "the node's image " + r.Image + " was made from a cke-node that has no smoke test", fmt.Sprintf(
			"run `ckecli apply`, and then as root on the node `%s/ctr -a %s -n k8s.io images rm %s && systemctl restart cke-images`; running pods are not disturbed",
			service.LinkDir, r.Cluster.Options.Kubelet.CRISocket(), r.Image)
	case has("ErrImageNeverPull"):
		return reason, "the node lacks the built-in image: see `journalctl -u cke-images` there"
	case has("sandbox image"):
		return reason, "if the node runs its own containerd, set its sandbox image to " + r.Image
	case has("OutOf"), has("Evicted"):
		return reason, "make room on the node: `kubectl describe node` shows what it is short of"
	case has("network for sandbox"), has("network is not ready"):
		return reason, r.networkRemedy()
	}
	return reason, "see `journalctl -u cke-kubelet` on the node, and the log of its containerd; if it is only slow, raise --timeout"
}

// lastWarning is empty if the pod's events have none, or cannot be read.
func (r *run) lastWarning(ctx context.Context, pod *corev1.Pod) string {
	// Each look goes through the events of all pods, and a few explain a fault that many share.
	if r.eventLooks.Add(1) > width {
		return ""
	}
	list, err := r.api.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + pod.Name})
	if err != nil || len(list.Items) == 0 {
		return ""
	}
	return slices.MaxFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}

// podEnded fails the check of a pod that ran before and no longer does, so that no other check gets the blame.
func (r *run) podEnded(ctx context.Context, n *node) bool {
	pod, err := r.pods().Get(ctx, n.pod, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		n.failPod(podGone, podGoneRemedy)
	case err == nil && pod.Status.Phase != corev1.PodRunning:
		n.failPod(r.diagnose(ctx, pod))
	}
	return !n.passed(Pod)
}

func (r *run) networkRemedy() string {
	if r.Cluster.PodNetwork == nil {
		return "check your CNI plugin on the node, and any network policy that covers all namespaces"
	}
	return "see `journalctl -u cke-pod-network` on the node; its firewall must forward pod traffic, and the network must carry pods' addresses and UDP port 4789"
}

func (r *run) serviceRemedy() string {
	if r.Cluster.Options.Proxy.Disable {
		return "kube-proxy is disabled in the cluster file: check what serves Services in its place, or enable it"
	}
	return "see `journalctl -u cke-kube-proxy` on the node; if all nodes fail, check kube-controller-manager in `ckecli status`"
}

func dnsRemedy(n *node) string {
	if n.Of(Service).Status == Failed || n.Of(Network).Status == Failed {
		return "mend the node's other failures first: cluster DNS is reached through a Service and the pod network"
	}
	return "see `journalctl -u cke-node-dns` on the node, whose firewall must let pods reach port 53; if all nodes fail, see `kubectl -n kube-system describe deployment cluster-dns`"
}
