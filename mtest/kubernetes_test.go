//go:build mtest

package mtest

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
)

// restConfig also gives kubectl its kubeconfig.
func (s *scenario) restConfig() *rest.Config {
	s.must(demo.WriteKubeconfig(s.Context(), s.lab))
	config, err := clientcmd.BuildConfigFromFlags("", s.lab.Path(lab.KubeconfigFile))
	s.must(err)
	config.QPS = -1
	return config
}

// api reaches the first control plane in the file.
func (s *scenario) api() *typedcorev1.CoreV1Client {
	return s.apiOn(s.file.ControlPlanes()[0].Hostname)
}

func (s *scenario) apiOn(host string) *typedcorev1.CoreV1Client {
	config := s.restConfig()
	config.Host, config.Dial = "https://"+net.JoinHostPort(s.address(host), "6443"), s.lab.DialContext
	client, err := typedcorev1.NewForConfig(config)
	s.must(err)
	return client
}

func isReady(node corev1.Node) bool {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status == corev1.ConditionTrue
		}
	}
	return false
}

// wantNodesReady fails unless Kubernetes has just the file's nodes, Ready and at the file's version.
func (s *scenario) wantNodesReady() {
	s.Helper()
	nodes, err := s.api().Nodes().List(s.Context(), metav1.ListOptions{})
	s.must(err)
	if len(nodes.Items) != len(s.file.Nodes) {
		s.Fatalf("there are %d Nodes, and the file has %d", len(nodes.Items), len(s.file.Nodes))
	}
	for _, node := range nodes.Items {
		if version := node.Status.NodeInfo.KubeletVersion; !isReady(node) || version != "v"+s.file.KubernetesVersion {
			s.Fatalf("%s has version %s and conditions %+v", node.Name, version, node.Status.Conditions)
		}
	}
}

// wantPodsTalk has a pod on one host resolve and fetch a Service on another.
func (s *scenario) wantPodsTalk(client, server string) {
	s.Helper()
	s.must(demo.WriteKubeconfig(s.Context(), s.lab))
	workload := demo.Workload{Server: server, Client: client}
	s.must(workload.Start(s.Context(), s.lab))
	s.fetch(workload)
}

func (s *scenario) fetch(workload demo.Workload) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	// A server that moves answers from its old node until the new pod is ready.
	s.eventually("an answer from "+workload.Server, func() error {
		answer, err := workload.Fetch(ctx, s.lab)
		s.must(err)
		return unless(strings.Contains(answer, "hello from "+workload.Server), "got %q", answer)
	})
}

// witnesses are ConfigMaps that must outlive whatever happens to etcd.
type witnesses struct{ count int }

func (w *witnesses) add(s *scenario) {
	s.Helper()
	maps := s.api().ConfigMaps("default")
	for range 25 {
		_, err := maps.Create(s.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("witness-%04d", w.count), Labels: map[string]string{"witness": "true"}},
			Data:       map[string]string{"number": strconv.Itoa(w.count)},
		}, metav1.CreateOptions{})
		s.must(err)
		w.count++
	}
}

// check reads them all through every control plane, then adds more.
func (w *witnesses) check(s *scenario) {
	s.Helper()
	for _, n := range s.file.ControlPlanes() {
		list, err := s.apiOn(n.Hostname).ConfigMaps("default").List(s.Context(), metav1.ListOptions{LabelSelector: "witness"})
		s.must(err)
		if len(list.Items) != w.count {
			s.Fatalf("%s has %d of %d ConfigMaps", n.Hostname, len(list.Items), w.count)
		}
		for i, item := range list.Items {
			if item.Data["number"] != strconv.Itoa(i) {
				s.Fatalf("ConfigMap %s holds %v", item.Name, item.Data)
			}
		}
	}
	w.add(s)
}
