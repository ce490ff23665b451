package standin

import (
	"context"
	"fmt"
	"runtime"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	// A Lease is renewed only while the controller waits for that, soon after the health wait and then at intervals.
	// Five hundred renewals a second, as from real kubelets, would take the machine from the controller.
	firstRenewal, renewalInterval = 100 * time.Millisecond, 400 * time.Millisecond
	// listedImages is the most that a kubelet lists by default. They make up most of a Node.
	listedImages = 50
)

type kubelet struct {
	// settings holds the files that it was started with.
	settings string
	// moving means that it was restarted, and has not been confirmed since.
	moving bool
}

// noteKubeletStart needs the mutex held.
func (n *Node) noteKubeletStart(spec service.Spec, again bool) {
	n.kubelet.settings = ""
	for _, file := range spec.Files {
		if !file.Timeless() {
			n.kubelet.settings += file.Content
		}
	}
	if again && !n.kubelet.moving {
		n.kubelet.moving = true
		n.fleet.moves.add(1)
	}
}

func (n *Node) register(ctx context.Context) error {
	api := n.fleet.api
	_, err := api.CoreV1().Nodes().Create(ctx, n.object(), metav1.CreateOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) {
		_, err = api.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: n.Name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &n.Name, LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro())},
		}, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// renewLeaseUntilConfirmed also ends with ctx, since a controller that comes back waits for health again.
func (n *Node) renewLeaseUntilConfirmed(ctx context.Context) error {
	for pause := firstRenewal; wait.Sleep(ctx, pause) == nil && !n.Runs(service.Kubelet); pause = renewalInterval {
		if err := n.fleet.poll(n.renewLease); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) renewLease(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().Format(metav1.RFC3339Micro))
	_, err := n.fleet.api.CoordinationV1().Leases(corev1.NamespaceNodeLease).Patch(ctx, n.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// object is the Node of a busy machine.
func (n *Node) object() *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("900Gi"), corev1.ResourcePods: resource.MustParse("110"),
	}
	versions, id := n.fleet.options.Programs.Versions, service.Digest([]byte(n.Name))[:32]
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        n.Name,
			Labels:      map[string]string{corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH},
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.Address.String()}, {Type: corev1.NodeHostName, Address: n.Name}},
			NodeInfo: corev1.NodeSystemInfo{
				MachineID: id, SystemUUID: id, BootID: id, KernelVersion: "6.12.0", OSImage: "Debian GNU/Linux 13", OperatingSystem: "linux", Architecture: runtime.GOARCH,
				KubeletVersion: "v" + versions.Kubernetes, ContainerRuntimeVersion: "containerd://" + versions.Containerd,
			},
			Conditions: []corev1.NodeCondition{
				condition(corev1.NodeMemoryPressure, corev1.ConditionFalse), condition(corev1.NodeDiskPressure, corev1.ConditionFalse),
				condition(corev1.NodePIDPressure, corev1.ConditionFalse), condition(corev1.NodeReady, corev1.ConditionTrue),
			},
		},
	}
	for i := range listedImages {
		name := fmt.Sprintf("registry.example.com/team/application-%02d", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{name + "@sha256:" + service.Digest([]byte(name)), name + ":1.0.0"}, SizeBytes: 100 << 20,
		})
	}
	return node
}

func condition(kind corev1.NodeConditionType, status corev1.ConditionStatus) corev1.NodeCondition {
	now := metav1.Now()
	return corev1.NodeCondition{Type: kind, Status: status, LastHeartbeatTime: now, LastTransitionTime: now, Reason: "StandIn", Message: "a stand-in is always well"}
}
