package smoke

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-k8s/slipway"
)

// chooseNodes lists the nodes to test, and checks that they are Ready.
func (r *run) chooseNodes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	list, err := r.api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the Nodes: %w", err)
	}
	objects := map[string]*corev1.Node{}
	for i, object := range list.Items {
		objects[object.Name] = &list.Items[i]
	}
	wanted := r.Nodes
	if len(wanted) == 0 {
		wanted = r.Cluster.Nodes
	}
	seen := map[string]bool{}
	for _, n := range wanted {
		object, marks := objects[n.Name()], labels.Set(n.Labels)
		if object != nil {
			marks = labels.Merge(object.Labels, marks)
		}
		if seen[n.Name()] || r.Selector != nil && !r.Selector.Matches(marks) {
			continue
		}
		seen[n.Name()] = true
		checks := r.judgeNode(n, object)
		tested := &node{Results: checks, name: n.Name(), pod: fmt.Sprintf("smoke-%d", len(r.nodes))}
		if object != nil {
			tested.maxPods = int(object.Status.Allocatable.Pods().Value())
		}
		r.nodes = append(r.nodes, tested)
		r.report.Nodes = append(r.report.Nodes, NodeReport{Name: n.Name(), Address: n.Address, Checks: checks})
	}
	switch {
	case len(r.nodes) == 0:
		return fmt.Errorf("no node matches %s", r.Selector)
	case r.report.Count(Passed)+r.report.Count(Failed) == 0:
		return errors.New("every node is cordoned or not managed, so nothing was tested; name a node to test it anyway")
	}
	return nil
}

// judgeNode takes a nil object for a node that has not registered.
func (r *run) judgeNode(n slipway.Node, object *corev1.Node) Results {
	checks, named := newResults(NodeChecks...), len(r.Nodes) > 0
	switch {
	case !named && (n.ManagementState == slipway.Removed || n.ManagementState == slipway.Unmanaged && object == nil):
		checks.skipRest("its management_state is " + string(n.ManagementState))
	case object == nil:
		checks.fail(Ready, "it is in the cluster file, but Kubernetes has no such Node", "`ckecli status` says what the node waits for; `ckecli apply` sets it up")
	case !named && object.Spec.Unschedulable:
		checks.skipRest("it is cordoned; name it to test it anyway")
	default:
		switch why := whyNotReady(object); {
		case why == "":
			checks.pass(Ready)
			return checks
		case r.Cluster.PodNetwork == nil && strings.Contains(why, "NetworkPluginNotReady"):
			checks.fail(Ready, why, "the node has no pod network: add pod_network to the cluster file, or install a CNI plugin")
		default:
			checks.fail(Ready, why, "see `ckecli status`, and `journalctl -u cke-kubelet` on the node")
		}
	}
	checks.skipRest("the node is not ready")
	return checks
}

func whyNotReady(object *corev1.Node) string {
	for _, c := range object.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
			return ""
		} else if c.Type == corev1.NodeReady {
			return "the Node is not Ready: " + c.Message
		}
	}
	return "its kubelet has never reported"
}
