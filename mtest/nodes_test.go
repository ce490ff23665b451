//go:build mtest

package mtest

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/lab"
)

func TestWorkers(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1, Workers: 2, Spare: 1})

	s.step("marks come and go with the file", func(s *scenario) {
		nodes := s.api().Nodes()
		marked := func() []bool {
			node, err := nodes.Get(s.Context(), "w1", metav1.GetOptions{})
			s.must(err)
			return []bool{
				node.Labels["rack"] == "7", node.Annotations["example.com/note"] == `"a" $b`,
				slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "special" }), node.Labels["by-hand"] == "yes",
			}
		}
		s.run("kubectl", "label", "node", "w1", "by-hand=yes")
		w1 := s.node("w1")
		w1.Labels, w1.Annotations = map[string]string{"rack": "7"}, map[string]string{"example.com/note": `"a" $b`}
		w1.Taints = []corev1.Taint{{Key: "special", Effect: corev1.TaintEffectNoSchedule}}
		s.apply()
		if have := marked(); slices.Contains(have, false) {
			s.Fatalf("label, annotation, taint and hand-made label: %v", have)
		}
		w1.Labels, w1.Annotations, w1.Taints = nil, nil, nil
		s.apply()
		if have := marked(); !slices.Equal(have, []bool{false, false, false, true}) {
			s.Fatalf("label, annotation, taint and hand-made label: %v", have)
		}
	})

	s.step("add one", func(s *scenario) {
		s.setNodes([]string{"cp1"}, []string{"w1", "w2", "s1"})
		s.figure("adding a worker", func() { s.apply() })
		s.wantNodesReady()
		s.wantPodsTalk("s1", "w1")
	})

	s.step("remove one, within its pods' budget", func(s *scenario) {
		s.run("kubectl", "create", "poddisruptionbudget", "keep-web", "--selector=app=web", "--min-available=1")
		s.setNodes([]string{"cp1"}, []string{"w2", "s1"})
		apply := s.background("ckecli", s.applyArgs("--yes")...)
		s.awaitLog(apply, "keep-web")
		s.on("w1", "pgrep httpd")
		s.run("kubectl", "delete", "poddisruptionbudget", "keep-web")
		s.awaitExit(apply)
		s.apply()
		s.wantNodesReady()
		s.wantUntouched("w1")
	})

	s.step("remove a dead one, which is wiped when it returns", func(s *scenario) {
		s.must(s.lab.Stop(s.Context(), "s1"))
		s.setNodes([]string{"cp1"}, []string{"w2"})
		s.figure("removing a dead worker", func() { s.wantText(s.apply("--yes"), "deferred") })
		s.wantNodesReady()
		s.must(s.lab.Start(s.Context(), "s1"))
		s.apply()
		s.wantUntouched("s1")
		s.wantNodesReady()
	})

	s.step("reset one, which is set up again", func(s *scenario) {
		for range 2 {
			s.run("ckecli", "reset", "w2", "--yes")
			s.wantUntouched("w2")
		}
		s.apply()
		s.wantNodesReady()
	})
}
