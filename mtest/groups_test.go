//go:build mtest

package mtest

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
)

// runtimeHandler is a drop-in whose effect shows in the Node's status.
func runtimeHandler(name string) string {
	return fmt.Sprintf("version = 3\n[plugins.\"io.containerd.cri.v1.runtime\".containerd.runtimes.%s]\nruntime_type = \"io.containerd.runc.v2\"\n", name)
}

// awaitNodeShows waits until the pod capacity and the runtime handlers of a Node, as text, hold all the parts.
func (s *scenario) awaitNodeShows(host string, parts ...string) {
	s.Helper()
	nodes := s.api().Nodes()
	s.eventually(host+" shows its settings", func() error {
		node, err := nodes.Get(s.Context(), host, metav1.GetOptions{})
		if err != nil {
			return err
		}
		text := fmt.Sprintf("pods=%s;", node.Status.Capacity.Pods())
		for _, handler := range node.Status.RuntimeHandlers {
			text += " handler=" + handler.Name
		}
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%q is missing from %q", part, text)
			}
		}
		return nil
	})
}

// startSharingPod starts a pod that has the host's /var/lib/shared at /shared.
func (s *scenario) startSharingPod(name, host string, propagation corev1.MountPropagationMode) {
	pods := s.api().Pods("default")
	_, err := pods.Create(s.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		NodeName: host,
		Volumes: []corev1.Volume{{Name: "shared", VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: "/var/lib/shared", Type: new(corev1.HostPathDirectoryOrCreate)},
		}}},
		Containers: []corev1.Container{{
			Name: "main", Image: demo.Image, ImagePullPolicy: corev1.PullNever, Command: []string{"sleep", "inf"},
			SecurityContext: &corev1.SecurityContext{Privileged: new(propagation == corev1.MountPropagationBidirectional)},
			VolumeMounts:    []corev1.VolumeMount{{Name: "shared", MountPath: "/shared", MountPropagation: &propagation}},
		}},
	}}, metav1.CreateOptions{})
	s.must(err)
	s.eventually(name+" runs", func() error {
		pod, err := pods.Get(s.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, c := range pod.Status.ContainerStatuses {
			if c.RestartCount > 0 {
				s.Fatalf("%s cannot start: %s", name, &c)
			}
		}
		return unless(pod.Status.Phase == corev1.PodRunning, "its status is %s", &pod.Status)
	})
}

func TestNodeGroupsAndRuntimes(t *testing.T) {
	const dropIn = "/etc/containerd/conf.d/50-mine.toml"
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 1, Debian12: []string{"w1"}, OwnContainerd: []string{"w1"}})
	// On cgroup v1 Slipway would choose cgroupfs.
	s.on("w1", `echo '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
		options = {SystemdCgroup = true}' >> /etc/containerd/config.toml; systemctl restart containerd`)
	s.apply()
	units := func(s *scenario) map[string]string { return s.invocations("*", "cp1", "w1") }

	t.Run("the kubelet follows the driver of containerd 1", func(t *testing.T) {
		s := &scenario{T: t, lab: s.lab, file: s.file}
		s.wantText(s.on("w1", "containerd --version"), " 1.6.")
		s.wantText(s.on("w1", "grep cgroupDriver /etc/kubernetes/kubelet/config.yml"), "systemd")
		s.wantPodsTalk("w1", "cp1")
		s.wantText(s.on("w1", "systemctl list-units --no-legend 'kubepods*' 'cri-containerd-*'"), "kubepods.slice", "cri-containerd-")
		s.on("w1", "systemctl stop containerd")
		if text, _ := s.try("ckecli", "plan"); strings.Contains(text, "update kubelet") {
			s.Errorf("a runtime that is down changes the kubelet's settings:\n%s", text)
		}
		s.on("w1", "systemctl start containerd")
		s.apply()
	})

	s.step("a group reaches only its nodes", func(s *scenario) {
		s.node("cp1").Labels = map[string]string{"size": "big"}
		s.file.NodeGroups = []slipway.NodeGroup{{
			Name: "big", MatchLabels: map[string]string{"size": "big"},
			Kubelet:    slipway.GroupKubeletParams{Config: []byte(`{"apiVersion":"kubelet.config.k8s.io/v1beta1","kind":"KubeletConfiguration","maxPods":77}`)},
			Containerd: slipway.GroupParams{ExtraFiles: []slipway.ExtraFile{{Path: "/etc/containerd/conf.d/big.toml", Content: runtimeHandler("big")}}},
		}, {
			Name: "bad", MatchLabels: map[string]string{"bad": "true"},
			Kubelet: slipway.GroupKubeletParams{GroupParams: slipway.GroupParams{ExtraArgs: []string{"--no-such-flag"}}},
		}}
		text, err := s.try("ckecli", "plan", s.save())
		s.Log(text, err)
		s.wantText(text, "node groups: none, wanted big", `"maxPods": 77`, `the group "bad" has no effect`)
		before := units(s)
		s.apply()
		s.wantRestarted(before, units(s), "cp1/cke-containerd.service", "cp1/cke-kubelet.service")
		s.awaitNodeShows("cp1", "pods=77;", "handler=big")
		s.awaitNodeShows("w1", "pods=110;")
	})

	s.step("a label that breaks its node is taken back", func(s *scenario) {
		before := units(s)
		s.node("w1").Labels = map[string]string{"size": "big", "bad": "true"}
		s.wantText(s.refused("ckecli", s.applyArgs()...), "no-such-flag", "halted")
		s.awaitStatus("the recovery of w1", func(status slipway.ClusterStatus) bool { return serviceOn(status, "w1", "kubelet").Healthy })
		s.wantRestarted(before, units(s), "w1/cke-kubelet.service")
		delete(s.node("w1").Labels, "bad")
		s.apply()
		s.awaitNodeShows("w1", "pods=77;")
	})

	s.step("a drop-in is the user's", func(s *scenario) {
		s.on("cp1", "echo '"+runtimeHandler("mine")+"' > "+dropIn+"; systemctl restart cke-containerd")
		s.awaitNodeShows("cp1", "handler=mine", "handler=big", "handler=runc")
		before := units(s)
		s.on("cp1", "echo '# edited' >> "+dropIn)
		s.apply()
		s.wantRestarted(before, units(s))
		s.wantText(s.on("cp1", "cat "+dropIn), "# edited")
	})

	t.Run("a Bidirectional mount appears in another pod", func(t *testing.T) {
		s := &scenario{T: t, lab: s.lab, file: s.file}
		s.must(demo.LoadImage(s.Context(), s.lab, "cp1"))
		s.startSharingPod("user", "cp1", corev1.MountPropagationHostToContainer)
		s.startSharingPod("driver", "cp1", corev1.MountPropagationBidirectional)
		s.run("kubectl", "exec", "driver", "--", "sh", "-ec", "busybox mkdir /shared/volume; busybox mount -t tmpfs made-in-a-pod /shared/volume; echo hello > /shared/volume/file")
		s.wantText(s.run("kubectl", "exec", "user", "--", "cat", "/proc/mounts", "/shared/volume/file"), "made-in-a-pod /shared/volume", "hello")
		s.run("kubectl", "exec", "driver", "--", "busybox", "umount", "/shared/volume")
		if left := s.run("kubectl", "exec", "user", "--", "ls", "/shared/volume"); left != "" {
			s.Fatalf("after the unmount, the other pod sees %q", left)
		}
	})

	s.step("a reset keeps the drop-in, and takes the group's", func(s *scenario) {
		s.run("ckecli", "reset", "--yes")
		if left := s.on("cp1", "find /etc/containerd -type f"); left != dropIn {
			s.Fatalf("/etc/containerd holds %q", left)
		}
	})
}
