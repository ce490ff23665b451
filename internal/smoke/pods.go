package smoke

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/slipway-k8s/slipway/internal/wait"
)

const admissionRemedy = "if a policy, quota or webhook refuses it, exempt the namespaces with the label " + runLabel

func (r *run) pods() typedcorev1.PodInterface { return r.api.CoreV1().Pods(r.report.Namespace) }

// serverName tells a pod from those of other nodes and other runs.
func (r *run) serverName(n *node) string { return r.report.Namespace + "/" + n.name }

// podOn bypasses the scheduler, which might evict other pods to make room.
func (r *run) podOn(n *node) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: n.pod},
		Spec: corev1.PodSpec{
			NodeName: n.name, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			ServiceAccountName: objectName, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(r.lifetime().Seconds())),
			// With any grace, a node that dies would keep the namespace from going.
			TerminationGracePeriodSeconds: new(int64(0)),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: objectName, Image: r.Image, ImagePullPolicy: corev1.PullNever, Args: []string{"smoke", "serve", r.serverName(n)},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				Resources: corev1.ResourceRequirements{
					// A node whose CPU or memory is all promised would refuse any more. Left out, a request would equal the limit.
					Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("0"), corev1.ResourceMemory: resource.MustParse("0")},
					Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")},
				},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

func (r *run) startPods(ctx context.Context) error {
	ready := r.passing(Ready)
	if len(ready) == 0 {
		r.report.Cluster.skip(Scheduler, "no node is ready")
		return nil
	}
	r.Progress("starting a pod on each node, in namespace %s", r.report.Namespace)
	giveUp := time.Now().Add(r.Timeout / 2)
	each(ctx, ready, func(_ int, n *node) {
		if _, err := r.pods().Create(ctx, r.podOn(n), metav1.CreateOptions{}); err != nil && ctx.Err() == nil {
			n.failPod("the pod was not created: "+err.Error(), admissionRemedy)
		}
	})
	if err := r.askScheduler(ctx, spread(ready, schedulerChoice)); err != nil {
		return err
	}
	r.awaitPods(ctx, giveUp)

	list, err := r.pods().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the pods: %w", err)
	}
	pods := map[string]*corev1.Pod{}
	for i, pod := range list.Items {
		pods[pod.Name] = &list.Items[i]
	}
	r.judgeScheduler(pods[scheduledPod])
	each(ctx, ready, func(_ int, n *node) {
		if n.Of(Pod).Status == NotRun {
			r.judgePod(ctx, n, pods[n.pod])
		}
	})
	return nil
}

// awaitPods returns when no pod is pending, or none has started for a while.
func (r *run) awaitPods(ctx context.Context, giveUp time.Time) {
	pending, moved := len(r.nodes)+1, time.Now()
	for time.Since(moved) < 2*r.patience && time.Now().Before(giveUp) {
		// A long list is fetched less often, which keeps the load on the API server the same for any number of nodes.
		if wait.Sleep(ctx, max(pollPause, time.Duration(pending)*2*time.Millisecond)) != nil {
			return
		}
		switch list, err := r.pods().List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending"}); {
		case err != nil: // The next look may do.
		case len(list.Items) == 0:
			return
		case len(list.Items) < pending:
			pending, moved = len(list.Items), time.Now()
		}
	}
}

// judgePod takes nil for a pod that is gone.
func (r *run) judgePod(ctx context.Context, n *node, pod *corev1.Pod) {
	if pod == nil || pod.Status.Phase != corev1.PodRunning {
		n.failPod(r.diagnose(ctx, pod))
		return
	}
	n.addresses = nil
	for _, subnet := range r.Cluster.ServiceSubnets() {
		i := slices.IndexFunc(pod.Status.PodIPs, func(ip corev1.PodIP) bool {
			address, err := netip.ParseAddr(ip.IP)
			return err == nil && address.Is4() == subnet.Addr().Is4()
		})
		if i < 0 {
			n.failPod("the pod has no address in the family of "+subnet.String(), "have the CNI plugin give pods an address in each family of service_subnet")
			return
		}
		n.addresses = append(n.addresses, netip.MustParseAddr(pod.Status.PodIPs[i].IP))
	}
	n.pass(Pod)
}

func (n *node) failPod(reason, remedy string) {
	n.fail(Pod, reason, remedy)
	n.skipRest("the pod failed")
}
