//go:build mtest

package mtest

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
)

func TestDemo(t *testing.T) {
	s, name, binary := prepare(t)
	var shown string
	s.figure("cke-lab demo", func() {
		command := exec.CommandContext(t.Context(), binary, "demo")
		command.Env = append(os.Environ(), "CKE_LAB="+name, "SUDO_UID=")
		text, err := command.CombinedOutput()
		if shown = string(text); err != nil {
			t.Fatalf("%v\n%s", err, shown)
		}
	})
	l, err := lab.Open(name, binary)
	s.must(err)
	s.use(l)
	s.wantText(shown, "back up the key file", "hello from w1")
	if len(s.file.Nodes) != 5 {
		t.Fatalf("the demo has %d nodes", len(s.file.Nodes))
	}

	s.step("the printed kubeconfig works outside the lab", func(s *scenario) {
		exports := strings.Join(regexp.MustCompile(`(?m)^ *export .*$`).FindAllString(shown, -1), "\n")
		kubectl := func(args string) string {
			text, err := output(exec.CommandContext(s.Context(), "sh", "-ec", exports+"\nunset HTTPS_PROXY https_proxy\nkubectl "+args))
			s.must(err)
			return text
		}
		if pod := kubectl("exec deployment/client -- hostname"); !strings.HasPrefix(pod, "client-") {
			s.Errorf("exec printed %q", pod)
		}
		s.wantText(kubectl("logs deployment/web"), "response:200")
		s.wantText(kubectl("get pods -l app=client -o jsonpath={.items[0].spec.nodeName}"), "w2")
		s.wantNodesReady()
	})

	s.step("etcd's data hides Secrets", func(s *scenario) {
		s.run("kubectl", "create", "secret", "generic", "hidden", "--from-literal=key=text-of-the-secret")
		s.run("kubectl", "create", "configmap", "plain", "--from-literal=key=text-of-the-configmap")
		for _, host := range []string{"cp1", "cp2", "cp3"} {
			// The ConfigMap came later, so it proves that the Secret is in what is searched.
			s.eventually("the ConfigMap on disk", func() error {
				_, err := s.tryOn(host, "grep -rq text-of-the-configmap /var/lib/slipway/volumes")
				return err
			})
			s.on(host, "grep -rq k8s:enc: /var/lib/slipway/volumes")
			if files := s.on(host, "grep -rl text-of-the-secret /var/lib/slipway/volumes || true"); files != "" {
				s.Errorf("%s shows the Secret in %s", host, files)
			}
		}
	})

	s.step("keys are private", func(s *scenario) {
		for _, host := range s.hosts() {
			modes := strings.Fields(s.on(host, "grep -rl 'PRIVATE KEY' /etc/kubernetes $(ls -d /etc/etcd 2>/dev/null) | xargs stat -c %a"))
			if !slices.Equal(slices.Compact(modes), []string{"600"}) {
				s.Errorf("the keys on %s have the modes %v", host, modes)
			}
		}
	})

	s.step("endpoints list the control planes", func(s *scenario) {
		want := []string{s.address("cp1"), s.address("cp2"), s.address("cp3")}
		s.awaitStatus("three endpoints each", func(status slipway.ClusterStatus) bool {
			return slices.Equal(status.Kubernetes.APIEndpoints, want) && slices.Equal(status.Kubernetes.EtcdEndpoints, want)
		})
	})

	s.step("etcd tells etcd-rivers that it is ready", func(s *scenario) {
		const pki = "/etc/kubernetes/pki/"
		s.on("cp1", "curl -fsS --cacert "+pki+"etcd-ca.crt --cert "+pki+"etcd-rivers.crt --key "+pki+"etcd-rivers.key https://"+s.address("cp2")+":2382/readyz")
	})

	s.step("a second apply changes nothing", func(s *scenario) {
		units, records := s.invocations("*", s.hosts()...), s.records()
		s.figure("a second apply", func() { s.run("ckecli", "apply", s.lab.Path(lab.ClusterFile)) })
		if diff := cmp.Diff(units, s.invocations("*", s.hosts()...)) + cmp.Diff(records, s.records()); diff != "" {
			s.Error(diff)
		}
		s.run("ckecli", "plan", "--exit-code")
	})
}

func TestNewestKubernetes(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3, Workers: 2, KubernetesVersion: "1.37.2"})
	s.wantNodesReady()
	s.wantPodsTalk("w2", "w1")
}

func TestOneNode(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1})
	audit := &s.file.Options.APIServer
	audit.AuditLogEnabled, audit.AuditLogPath = true, "/var/log/audit/audit.log"
	audit.AuditLogPolicy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n  users: [lab]\n"
	s.file.APIEndpoint, s.file.SSH.KnownHostsFiles = "", []string{os.DevNull}
	s.apply()
	s.wantNodesReady()
	s.wantPodsTalk("cp1", "cp1")
	s.wantText(s.on("cp1", "cat /var/log/audit/audit.log"), `"username":"lab"`)
	s.wantText(s.run("kubectl", "-n", "kube-system", "get", "configmap", "extension-apiserver-authentication", "-o", "yaml"), "front-proxy-client")

	s.step("a changed host key is refused until it is accepted", func(s *scenario) {
		s.wantText(s.run("ckecli", "host-key", "list"), "cp1", "SHA256:")
		s.on("cp1", "rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh")
		s.wantText(s.refused("ckecli", s.applyArgs()...), "cp1", "ckecli host-key accept")
		s.run("ckecli", "host-key", "accept", "cp1", "--yes")
		s.apply()
	})
}

func TestFiveControlPlanes(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 5})
	s.wantNodesReady()
	s.wantMembers(s.hosts()...)
}

func TestTwoSubnets(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3, Workers: 2, Subnets: 2})
	s.wantText(s.on("w2", "ip route get "+s.address("w1")), " via ")
	s.wantNodesReady()
	s.wantPodsTalk("w2", "w1")
}

// TestApplyKilled kills every apply just after it has begun a few more operations, until one gets to the end.
func TestApplyKilled(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 3, Workers: 2})
	kills := 0
	for lines := 1; ; lines++ {
		apply := s.command("ckecli", s.applyArgs()...)
		progress, err := apply.StderrPipe()
		s.must(err)
		apply.Stdout = apply.Stderr
		s.must(apply.Start())
		var shown []string
		for scanner := bufio.NewScanner(progress); len(shown) < lines && scanner.Scan(); {
			shown = append(shown, scanner.Text())
		}
		if len(shown) == lines {
			_ = apply.Process.Kill() // It may just have ended.
		}
		if err := apply.Wait(); err == nil {
			break
		} else if !apply.ProcessState.Sys().(syscall.WaitStatus).Signaled() {
			t.Fatalf("after %d kills: %v\n%s", kills, err, strings.Join(shown, "\n"))
		}
		kills++
	}
	t.Logf("figure: killed %d times", kills)
	if kills < 10 {
		t.Fatalf("only %d kills hit the bootstrap", kills)
	}
	s.wantNodesReady()
	s.wantMembers("cp1", "cp2", "cp3")
	s.wantPodsTalk("w2", "w1")
}

func TestLeaderKilledDuringBootstrap(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 3, Workers: 2})
	s.useExternalStore()
	first := s.daemon("--session-ttl", "5s")
	second := s.standby("--session-ttl", "5s")
	s.run("ckecli", "cluster", "set", s.save())
	s.awaitLog(first, "install etcd on")
	s.signal(first, syscall.SIGKILL)

	s.awaitLog(second, "install kubelet on")
	s.awaitConverged()
	s.wantNodesReady()
	s.wantMembers("cp1", "cp2", "cp3")
	s.wantPodsTalk("w2", "w1")
	for _, record := range s.records() {
		if record.Status == slipway.RecordRunning {
			t.Errorf("a record was left open: %+v", record)
		}
	}
}

func TestPowerCut(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3, Workers: 2, Subnets: 2})
	s.wantPodsTalk("w2", "w1")
	var data witnesses
	data.add(s)
	for _, host := range s.hosts() {
		s.must(s.lab.Stop(t.Context(), host))
	}
	s.figure("from power on until pods talk", func() {
		for _, host := range s.hosts() {
			s.must(s.lab.Start(t.Context(), host))
		}
		s.fetch(demo.Workload{Server: "w1", Client: "w2"})
	})
	// With no leader, the status comes from looking, and nothing is mended.
	s.awaitConverged()
	s.refused("ckecli", "leader")
	s.wantNodesReady()
	data.check(s)
}
