package smoke

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/smoke/probe"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func (s *standIn) run(ctx context.Context) *Report {
	report, err := Run(ctx, s, s.options)
	testkit.Must(s.t, err)
	if _, left := s.namespaces[report.Namespace]; left {
		s.t.Errorf("the namespace is left")
	}
	return report
}

// outline has a word for the cluster and for each node, with a sign for each check.
func outline(report *Report) (signs, findings string) {
	for _, n := range append([]NodeReport{{Checks: report.Cluster}}, report.Nodes...) {
		for _, r := range n.Checks {
			signs += map[Status]string{Passed: "+", Failed: "F", NotRun: "."}[r.Status]
			findings += r.Reason + "; " + r.Remedy + "\n"
		}
		signs += " "
	}
	return strings.TrimSpace(signs), findings
}

func reaches(p probe.Probe, node string) bool {
	return p.Fetch.Port() == probe.Port && strings.HasSuffix(p.Servers[0], "/"+node)
}

func TestFindings(t *testing.T) {
	changePod := func(name string, change func(*corev1.Pod)) func(*standIn) {
		return func(s *standIn) {
			s.admit = func(pod *corev1.Pod) string {
				if pod.Name == name {
					change(pod)
				}
				return ""
			}
		}
	}
	// fill leaves room for just the node's own test pod.
	fill := func(nodes []corev1.Node) {
		for _, n := range nodes {
			n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("1")
		}
	}
	for name, c := range map[string]struct {
		fault       func(*standIn)
		signs, text string
	}{
		"sound":    {func(*standIn) {}, "++ +++++++ +++++++ +++++++", ""},
		"missing":  {func(s *standIn) { s.nodes = s.nodes[:2] }, "++ +++++++ +++++++ F......", "no such Node"},
		"cordoned": {func(s *standIn) { s.nodes[0].Spec.Unschedulable = true }, "++ ....... +++++++ +++++++", "cordoned"},
		"removed": {
			func(s *standIn) { s.options.Cluster.Nodes[0].ManagementState = slipway.Removed },
			"++ ....... +++++++ +++++++", "Removed",
		},
		"cordoned, and named twice": {func(s *standIn) {
			s.nodes[0].Spec.Unschedulable = true
			s.options.Nodes = slices.Repeat(s.options.Cluster.Nodes[:1], 2)
		}, "++ ++++.++", "a second node"},
		"selected": {func(s *standIn) {
			s.nodes[0].Labels, s.options.Cluster.Nodes[2].Labels = labels.Set{"rack": "7"}, labels.Set{"rack": "7"}
			s.options.Selector = labels.Set{"rack": "7"}.AsSelector()
		}, "++ +++++++ +++++++", ""},
		"no pod network": {func(s *standIn) {
			for _, n := range s.nodes {
				n.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: "reason:NetworkPluginNotReady"}
			}
		}, ".+ F...... F...... F......", "add pod_network"},
		"pods refused": {
			func(s *standIn) { s.admit = func(*corev1.Pod) string { return "no such registry" } },
			"F+ +F..... +F..... +F.....", "no such registry; if a policy",
		},
		"pod stuck": {
			changePod("smoke-1", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodPending }),
			"++ +++++++ +F..... +++++++", "the pod is Pending: the last warning",
		},
		"no scheduler": {
			changePod(scheduledPod, func(pod *corev1.Pod) { pod.Spec.NodeName = "" }),
			"F+ +++++++ +++++++ +++++++", "kube-scheduler",
		},
		"room on one node": {func(s *standIn) { fill(s.nodes[:2]) }, "++ +++++++ +++++++ +++++++", ""},
		"no room for the scheduler's pod": {func(s *standIn) {
			fill(s.nodes)
			changePod(scheduledPod, func(*corev1.Pod) { s.t.Error("the scheduler might evict a pod for this one") })(s)
		}, ".+ +++++++ +++++++ +++++++", "no room"},
		"exec fails twice": {func(s *standIn) { s.execFailures = map[string]int{"n1": 2} }, "++ +++++++ +++++++ +++++++", ""},
		"no exec":          {func(s *standIn) { s.execFailures = map[string]int{"n1": 100} }, "++ +++++++ +++F... +++++++", "connection refused"},
		"one family of two": {
			func(s *standIn) { s.options.Cluster.ServiceSubnet += ",fd00::/112" },
			"++ +F..... +F..... +F.....", "no address in the family of fd00::/112",
		},
		"another log": {
			changePod("smoke-0", func(pod *corev1.Pod) { pod.Spec.Containers[0].Args[2] = "other" }),
			"++ ++F++++ +++++++ +++++++", "not what the pod wrote",
		},
		"no kube-proxy": {func(s *standIn) {
			s.options.Cluster.Options.Proxy.Disable = true
			s.fails = func(_ string, p probe.Probe) bool { return p.Fetch.Port() != probe.Port }
		}, "++ +++++FF +++++FF +++++FF", "kube-proxy is disabled"},
		"nothing gets in": {
			func(s *standIn) { s.fails = func(_ string, p probe.Probe) bool { return reaches(p, "n1") } },
			"++ +++++++ ++++F.+ +++++++", "from n0 to n1, from n2 to n1",
		},
		"nothing gets out": {
			func(s *standIn) { s.fails = func(from string, _ probe.Probe) bool { return from == "n1" } },
			"++ +++++++ ++++F.F +++++++", "from n1 to n2, from n1 to n0",
		},
		"one pair is cut": {
			func(s *standIn) {
				s.fails = func(from string, p probe.Probe) bool { return from == "n0" && reaches(p, "n1") }
			},
			"++ ++++F.+ ++++F.+ +++++++", "from n0 to n1",
		},
		"nothing crosses": {
			func(s *standIn) { s.fails = func(string, probe.Probe) bool { return true } },
			"++ ++++F.F ++++F.F ++++F.F", "your CNI plugin",
		},
		"no time": {func(s *standIn) { s.options.Timeout = pollPause / 2 }, ".+ +...... +...... +......", "cut short"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStandIn(t, 3)
				c.fault(s)
				report := s.run(t.Context())
				signs, findings := outline(report)
				if passes := !strings.Contains(c.signs, "F") && c.text != "cut short"; signs != c.signs || !strings.Contains(findings, c.text) || report.Passed != passes {
					t.Errorf("got %s, passed=%t; want %s, and %q in:\n%s%s", signs, report.Passed, c.signs, c.text, findings, report.Error)
				}
			})
		})
	}
}

func TestNothingToTestIsNoPass(t *testing.T) {
	s := newStandIn(t, 1)
	s.nodes[0].Spec.Unschedulable = true
	_, err := Run(t.Context(), s, s.options)
	testkit.WantError(t, err, "nothing was tested")
	s.options.Selector = labels.Set{"rack": "7"}.AsSelector()
	_, err = Run(t.Context(), s, s.options)
	testkit.WantError(t, err, "no node matches rack=7")
}

func TestInterruptBlamesNoNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		s := newStandIn(t, 3)
		s.fails = func(string, probe.Probe) bool {
			interrupt()
			return true
		}
		report := s.run(ctx)
		if signs, _ := outline(report); signs != "++ +++.... +++.... +++...." || report.Passed || report.Error != "interrupted" {
			t.Errorf("got %s: %+v", signs, report)
		}
	})
}

func TestSweepTakesOnlyRunsThatAreOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStandIn(t, 1)
		for name, lifetime := range map[string]string{"cke-smoke-over": "59m", "cke-smoke-running": "61m", "cke-smoke-odd": "", "cke-smoke-kept": "1s", "shop": "1s"} {
			s.namespaces[name] = corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
				Name: name, CreationTimestamp: metav1.NewTime(time.Now().Add(-time.Hour)), Annotations: map[string]string{lifetimeAnnotation: lifetime},
				Labels: map[string]string{runLabel: "true"},
			}}
		}
		clear(s.namespaces["cke-smoke-kept"].Labels)
		s.run(t.Context())
		if left := fmt.Sprint(slices.Sorted(maps.Keys(s.namespaces))); left != "[cke-smoke-kept cke-smoke-odd cke-smoke-running shop]" {
			t.Errorf("left %s", left)
		}
	})
}

func TestLargeCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 5000
		s := newStandIn(t, size)
		broken := []string{"n70", "n71"}
		s.fails = func(from string, p probe.Probe) bool {
			return p.Lookup == "" && slices.ContainsFunc(broken, func(n string) bool { return from == n || reaches(p, n) })
		}
		report := s.run(t.Context())
		for _, n := range report.Nodes {
			if passed := n.Checks.Count(Passed) == len(NodeChecks); passed == slices.Contains(broken, n.Name) {
				t.Errorf("%s: %+v", n.Name, n.Checks)
			}
		}
		if s.requests > 4*size+20 || s.probes > 4*size || s.backends != maxBackends {
			t.Errorf("%d requests, %d probes and %d backends", s.requests, s.probes, s.backends)
		}
	})
}
