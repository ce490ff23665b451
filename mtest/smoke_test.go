//go:build mtest

package mtest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/smoke"
	"github.com/slipway-k8s/slipway/op/runtime"
)

func TestSmokeTest(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 2, IPFamily: lab.DualStack, Debian12: []string{"w2"}, OwnContainerd: []string{"w2"}})
	s.file.Nodes[0].Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoExecute}}
	s.file.Options.Kubelet.Config = s.withKeys(s.file.Options.Kubelet.Config, `{"clusterDomain": "lab.test"}`)
	s.apply()
	s.restConfig()

	s.step("a sound cluster passes, and nothing is left", func(s *scenario) {
		s.figure("smoke-test on three nodes", func() {
			text := s.run("ckecli", "smoke-test")
			s.Log("\n" + text)
			s.wantText(text, "The smoke test passed, on 3 nodes", "23 passed, 0 failed, 0 not run")
		})
		s.wantSmokeNamespaces()
		for _, host := range s.hosts() {
			s.eventually("the servers on "+host+" are gone", func() error {
				left := s.on(host, "pgrep -af 'cke-node [s]moke' || true")
				return unless(left == "", "%s", left)
			})
		}
	})

	var orphan string
	s.step("a killed run leaves its namespace", func(s *scenario) {
		killed, _ := s.startSmokeTest("--timeout=20s")
		s.must(killed.Process.Kill())
		_ = killed.Wait()
		orphan = s.smokeNamespaces()[0]
	})

	s.step("an interrupted run cleans up, and spares one that may be under way", func(s *scenario) {
		s.on("w1", smokeFault("input", "53")) // It keeps the run going.
		interrupted, printed := s.startSmokeTest()
		s.must(interrupted.Process.Signal(os.Interrupt))
		_ = interrupted.Wait()
		s.wantText(printed.String(), "leaving namespace "+orphan+" alone", "The smoke test was cut short", "Error: interrupted")
		s.must(unless(interrupted.ProcessState.ExitCode() == 1, "it ended with %s", interrupted.ProcessState))
		s.wantSmokeNamespaces(orphan)
		s.eventually("the killed run's pods end by themselves", func() error {
			phases := s.run("kubectl", "get", "pods", "-n", orphan, "-o", "jsonpath={.items[*].status.phase}")
			return unless(!strings.Contains(phases, "Running") && !strings.Contains(phases, "Pending"), "they are %s", phases)
		})
	})

	s.step("blocked DNS and a blocked kubelet are named, and the killed run's namespace goes", func(s *scenario) {
		s.on("w2", smokeFault("input", "10250"))
		report := s.failedSmokeTest()
		s.wantSmokeChecks(report, smoke.Failed, "w1 dns", "w2 logs", "w2 exec")
		s.wantSmokeChecks(report, smoke.NotRun, "w2 network", "w2 service", "w2 dns")
		s.on("w1", "nft delete table inet fault")
		s.on("w2", "nft delete table inet fault")
		s.wantSmokeNamespaces()
	})

	s.step("a node that forwards nothing to pods is named, and its peers are not", func(s *scenario) {
		s.on("w1", smokeFault("forward", "8080")) // Cluster DNS may have a pod there, so its port stays open.
		report := s.failedSmokeTest()
		s.wantSmokeChecks(report, smoke.Failed, "w1 network")
		s.wantSmokeChecks(report, smoke.NotRun, "w1 service")
		s.on("w1", "nft delete table inet fault")
	})

	s.step("a cordoned node is left out, and an old image is named with a remedy that works", func(s *scenario) {
		s.run("kubectl", "cordon", "w2")
		s.loadOldPauseImage("w1")
		text := s.refused("ckecli", "smoke-test")
		s.Log("\n" + text)
		s.wantText(text, "w2: not tested: it is cordoned", "w1: pod: the node's image", "cp1: network: not run")
		s.on("w1", regexp.MustCompile("on the node `(.*)`").FindStringSubmatch(text)[1])
		s.wantText(s.run("ckecli", "smoke-test", "w1", "w2"), "16 passed, 0 failed, 0 not run")
		s.wantSmokeNamespaces()
	})
}

// smokeFault is a script that drops the packets to a port. The controller leaves others' tables alone.
func smokeFault(hook, port string) string {
	return "nft 'add table inet fault; add chain inet fault c { type filter hook " + hook + " priority -10; }; add rule inet fault c meta l4proto { tcp, udp } th dport " + port + " drop'"
}

func (s *scenario) smokeNamespaces() (names []string) {
	list, err := s.api().Namespaces().List(s.Context(), metav1.ListOptions{})
	s.must(err)
	for _, namespace := range list.Items {
		if strings.Contains(namespace.Name, "smoke") {
			names = append(names, namespace.Name)
		}
	}
	return names
}

func (s *scenario) wantSmokeNamespaces(want ...string) {
	s.Helper()
	if got := s.smokeNamespaces(); !slices.Equal(got, want) {
		s.Fatalf("the namespaces are %v, want %v", got, want)
	}
}

// startSmokeTest returns once the run has created its pods.
func (s *scenario) startSmokeTest(args ...string) (*exec.Cmd, *bytes.Buffer) {
	api := s.api()
	pods := func() int {
		list, err := api.Pods("").List(s.Context(), metav1.ListOptions{FieldSelector: "spec.serviceAccountName=smoke"})
		s.must(err)
		return len(list.Items)
	}
	before := pods()
	var printed bytes.Buffer
	cmd := s.command("ckecli", append([]string{"smoke-test"}, args...)...)
	cmd.Stdout, cmd.Stderr = &printed, &printed
	s.must(cmd.Start())
	s.eventually("the pods are created", func() error { return unless(pods() > before+len(s.file.Nodes), "some are missing") })
	return cmd, &printed
}

func (s *scenario) failedSmokeTest() (report smoke.Report) {
	s.Helper()
	cmd := s.command("ckecli", "smoke-test", "-o", "json", "--timeout=80s")
	text, err := cmd.Output()
	if json.Unmarshal(text, &report) != nil || cmd.ProcessState.ExitCode() != 1 || report.Passed || report.Error != "" {
		s.Fatalf("the test should have run to its end and failed: %v\n%s", err, text)
	}
	s.Logf("figure: a smoke test that fails: %.1f s", report.Seconds)
	return report
}

// wantSmokeChecks fails unless just these checks, each as "NODE CHECK", have the status.
func (s *scenario) wantSmokeChecks(report smoke.Report, status smoke.Status, want ...string) {
	s.Helper()
	var got []string
	for _, n := range append(report.Nodes, smoke.NodeReport{Name: "cluster", Checks: report.Cluster}) {
		for _, r := range n.Checks {
			if r.Status == status {
				got = append(got, n.Name+" "+string(r.Check))
				s.Logf("%s: %+v", n.Name, r)
			}
		}
	}
	if !slices.Equal(got, want) {
		s.Errorf("%s: %q, want %q", status, got, want)
	}
}

// loadOldPauseImage gives a host an image whose cke-node can only pause.
func (s *scenario) loadOldPauseImage(host string) {
	program := filepath.Join(s.TempDir(), "cke-node")
	compile := exec.Command("go", "build", "-o", program, "./testdata/oldnode")
	compile.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := output(compile)
	s.must(err)
	var archive bytes.Buffer
	s.must(images.Assemble(&archive, images.Spec{
		Name: runtime.PauseImage, Files: []images.File{{Path: "/cke-node", Source: program}},
		Entrypoint: []string{"/cke-node"}, Cmd: []string{"pause"}, User: "65535:65535",
	}))
	load := s.lab.Exec(s.Context(), host, service.LinkDir+"/ctr", "-n", "k8s.io", "images", "import", "--local", "-")
	load.Stdin = &archive
	_, err = output(load)
	s.must(err)
}
