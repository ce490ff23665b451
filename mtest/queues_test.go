//go:build mtest

package mtest

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
)

func entriesOf[E slipway.RebootEntry | slipway.RepairEntry](s *scenario, queue string) (entries []E) {
	s.Helper()
	s.must(json.Unmarshal([]byte(s.run("ckecli", queue, "list")), &entries))
	return entries
}

// awaitEntry waits until the queue's newest entry is as wanted.
func awaitEntry[E slipway.RebootEntry | slipway.RepairEntry](s *scenario, queue, what string, holds func(E) bool) (entry E) {
	s.Helper()
	s.eventually(what, func() error {
		entries := entriesOf[E](s, queue)
		if len(entries) == 0 {
			return unless(false, "the queue is empty")
		}
		entry = entries[len(entries)-1]
		return unless(holds(entry), "the entry is %+v", entry)
	})
	return entry
}

func (s *scenario) awaitRepair(status slipway.RepairStatus) slipway.RepairEntry {
	s.Helper()
	entry := awaitEntry(s, "repair-queue", "the end of the repair", slipway.RepairEntry.Finished)
	if entry.Status != status {
		s.Fatalf("the repair should have ended as %s: %+v", status, entry)
	}
	return entry
}

// countBoots makes hosts count their boots from now on.
func (s *scenario) countBoots(hosts ...string) (boots func(host string) int) {
	for _, host := range hosts {
		s.on(host, `echo 'w+ /boots - - - - x' > /etc/tmpfiles.d/boots.conf; : > /boots`)
	}
	return func(host string) int { return len(s.on(host, "cat /boots")) }
}

func (s *scenario) cordoned(host string) bool {
	node, err := s.api().Nodes().Get(s.Context(), host, metav1.GetOptions{})
	s.must(err)
	return node.Spec.Unschedulable
}

func (s *scenario) awaitUncordon(host string) {
	s.Helper()
	s.eventually("the uncordon of "+host, func() error { return unless(!s.cordoned(host), "it is cordoned") })
}

func (s *scenario) kubectlApply(manifest string) {
	apply := s.command("kubectl", "apply", "--validate=false", "-f", "-")
	apply.Stdin = strings.NewReader(manifest)
	_, err := output(apply)
	s.must(err)
}

// guardedService lingers before it stops, as a real one must, until every node has learnt that it is going.
const guardedService = `
{apiVersion: v1, kind: Service, metadata: {name: guarded}, spec: {clusterIP: 10.96.7.7, selector: {app: guarded}, ports: [{port: 80, targetPort: 8080}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guarded}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: guarded}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guarded}
spec:
  replicas: 3
  selector: {matchLabels: {app: guarded}}
  template:
    metadata: {labels: {app: guarded}}
    spec:
      terminationGracePeriodSeconds: 6
      containers:
      - name: web
        image: ` + demo.Image + `
        command: [sh, -c, 'echo ok > /tmp/index.html && exec httpd -f -p 8080 -h /tmp']
        readinessProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
        lifecycle: {preStop: {sleep: {seconds: 4}}}
`

func TestRebootAll(t *testing.T) {
	// The clients sit on a sixth host, which has a kube-proxy and rivers, and which no reboot touches.
	s := boot(t, lab.Options{ControlPlanes: 3, Workers: 2, Spare: 1})
	five := s.hosts()
	s.setNodes(five[:3], append(slices.Clone(five[3:]), "s1"))
	s.apply()
	client := s.apiThroughRivers("s1")
	s.must(demo.LoadImage(t.Context(), s.lab, s.hosts()...))
	s.run("kubectl", "cordon", "s1", "w2")
	s.kubectlApply(guardedService)
	s.run("kubectl", "rollout", "status", "deployment/guarded")
	s.eventually("the Service", func() error { _, err := s.tryOn("s1", "curl -fs -m 5 10.96.7.7"); return err })
	boots := s.countBoots(s.hosts()...)

	s.wantText(s.run("sh", "-c", "ckecli reboot-queue add --all 2>&1"), "queued 6 reboots", "no controller is running")
	s.run("ckecli", "reboot-queue", "cancel", "5")
	s.on("s1", `systemd-run -u caller sh -c 'while sleep 0.1; do curl -fsS -m 5 10.96.7.7 || date +"failed at %T"; done >> /answers 2>&1'`)
	stop := s.startLoad(client.ConfigMaps("default"), "reboot")
	s.figure("rebooting five hosts", func() { t.Log(s.run("sh", "-c", "ckecli reboot-queue wait --timeout 15m 2>&1")) })
	stop()

	answers := strings.Split(s.on("s1", "systemctl stop caller; cat /answers"), "\n")
	failures := slices.DeleteFunc(slices.Clone(answers), func(line string) bool { return line == "ok" })
	if t.Logf("figure: the Deployment answered %d requests", len(answers)-len(failures)); len(failures) > 0 {
		t.Errorf("the Deployment did not answer: %v", failures)
	}
	for _, host := range s.hosts() {
		if n := boots(host); n != len(slices.DeleteFunc(slices.Clone(five), func(other string) bool { return other != host })) {
			t.Errorf("%s booted %d times", host, n)
		}
		if byHand := host == "s1" || host == "w2"; s.cordoned(host) != byHand {
			t.Errorf("the cordon of %s should be %t", host, byHand)
		}
	}
	s.wantNodesReady()
	s.wantMembers(five[:3]...)
}

// operatorCommand writes a script for the controller to run. It gets the host's name as $host, and logs its runs.
func (s *scenario) operatorCommand(name, body string) (argv []string, runs func() int) {
	path := s.lab.Path(name)
	script := "#!/bin/sh -e\necho >> \"$0.runs\"\ncase $1 in\n"
	for _, h := range s.lab.Hosts {
		script += fmt.Sprintf("%s) host=%s;;\n", h.Address, h.Name)
	}
	s.must(os.WriteFile(path, []byte(script+"esac\n"+body+"\n"), 0o700))
	return []string{path}, func() int {
		text, _ := os.ReadFile(path + ".runs")
		return len(text)
	}
}

// restartable is a daemon that is killed and replaced.
type restartable struct {
	*process
	home *scenario
}

func (d *restartable) killAndReplace(s *scenario) {
	s.signal(d.process, syscall.SIGKILL)
	s.awaitExit(d.process)
	d.process = d.home.daemon()
}

func TestRebootQueue(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1, Workers: 1})
	s.wantPodsTalk("cp1", "w1")
	leader, boots := &restartable{s.daemon(), s}, s.countBoots("w1")
	awaitReboot := func(s *scenario, what string, holds func(slipway.RebootEntry) bool) slipway.RebootEntry {
		s.Helper()
		return awaitEntry(s, "reboot-queue", what, holds)
	}
	finish := func(s *scenario, wantBoots int) {
		s.Helper()
		s.run("ckecli", "reboot-queue", "wait", "--timeout", patience.String())
		s.awaitUncordon("w1")
		if n := boots("w1"); n != wantBoots {
			s.Fatalf("w1 has booted %d times, and should have %d", n, wantBoots)
		}
	}

	s.step("a budget that allows no eviction", func(s *scenario) {
		s.run("kubectl", "create", "poddisruptionbudget", "keep-web", "--selector=app=web", "--min-available=1")
		s.run("kubectl", "wait", "--for=jsonpath={.status.currentHealthy}=1", "poddisruptionbudget/keep-web")
		s.run("ckecli", "reboot-queue", "add", "w1")
		entry := awaitReboot(s, "a back-off", func(e slipway.RebootEntry) bool { return e.DrainBackOffCount > 0 && e.Status == slipway.RebootQueued })
		s.wantText(entry.Reason, "keep-web", "pod default/web-")
		s.awaitUncordon("w1")
		s.on("w1", "pgrep httpd")
		leader.killAndReplace(s)
		s.run("kubectl", "delete", "poddisruptionbudget", "keep-web")
		finish(s, 1)
	})

	s.step("the leader dies while draining and while rebooting", func(s *scenario) {
		s.run("kubectl", "run", "slow", "--image", demo.Image, `--overrides={"spec":{"nodeName":"w1","terminationGracePeriodSeconds":10}}`, "--", "sleep", "inf")
		s.run("kubectl", "wait", "--for=condition=Ready", "pod/slow")
		s.run("ckecli", "reboot-queue", "add", "-l", "kubernetes.io/hostname=w1")
		for _, status := range []slipway.RebootStatus{slipway.RebootDraining, slipway.RebootRebooting} {
			awaitReboot(s, string(status), func(e slipway.RebootEntry) bool { return e.Status == status })
			leader.killAndReplace(s)
		}
		finish(s, 2)
	})

	s.step("the leader dies during the operator's command", func(s *scenario) {
		gate := s.lab.Path("gate")
		command, runs := s.operatorCommand("reboot", "until [ -e "+gate+" ]; do sleep 0.1; done; cke-lab reboot $host >/dev/null 2>&1")
		s.file.Reboot.RebootCommand = command
		s.file.Reboot.BootCheckCommand, _ = s.operatorCommand("booted", `[ "$(cke-lab exec $host -- stat -c %Y /boots)" -ge "$2" ] && echo true`)
		s.apply()
		s.run("ckecli", "reboot-queue", "add", s.address("w1"))
		s.eventually("the command", func() error { return unless(runs() > 0, "it has not begun") })
		leader.killAndReplace(s)
		s.must(os.WriteFile(gate, nil, 0o600))
		if finish(s, 3); runs() != 1 {
			s.Errorf("the command ran %d times", runs())
		}
	})

	s.step("a cancel outlives the leader", func(s *scenario) {
		s.file.Reboot.RebootCommand, _ = s.operatorCommand("refuse", "echo the BMC is away; exit 1")
		s.apply()
		s.run("ckecli", "reboot-queue", "add", "w1")
		entry := awaitReboot(s, "the failure", func(e slipway.RebootEntry) bool { return strings.Contains(e.Reason, "keeps its slot") })
		s.wantText(s.run("ckecli", "history", "-n", "10"), "the BMC is away")
		s.run("ckecli", "pause")
		s.run("ckecli", "reboot-queue", "cancel", strconv.FormatInt(entry.Index, 10))
		leader.killAndReplace(s)
		s.run("ckecli", "resume")
		finish(s, 3)
	})
}

func TestRepairQueue(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 2, Spare: 1})
	nudge, nudges := s.operatorCommand("nudge", "echo nudged $host")
	powerOn, powerOns := s.operatorCommand("power-on", "cke-lab start $host >/dev/null 2>&1")
	isUp, _ := s.operatorCommand("is-up", "cke-lab exec $host -- systemctl is-active -q ssh && echo true")
	report, reports := s.operatorCommand("report", "true")
	hang, _ := s.operatorCommand("hang", "sleep 987654 & wait")
	procedure := func(name string, steps ...slipway.RepairStep) slipway.RepairOperation {
		return slipway.RepairOperation{Operation: name, RepairSteps: steps, HealthCheckCommand: isUp, SuccessCommand: report}
	}
	first := slipway.RepairStep{RepairCommand: nudge, WatchSeconds: new(5)}
	s.file.Repair.RepairProcedures = []slipway.RepairProcedure{{MachineTypes: []string{"lab"}, RepairOperations: []slipway.RepairOperation{
		procedure("revive", first, slipway.RepairStep{RepairCommand: powerOn, NeedDrain: true, WatchSeconds: new(120)}),
		procedure("futile", first),
		procedure("hangs", slipway.RepairStep{RepairCommand: hang, CommandTimeoutSeconds: new(1)}),
	}}}
	s.apply()
	s.wantPodsTalk("cp1", "w1")
	leader := &restartable{s.daemon(), s}

	s.step("two steps bring a host back, though the leader dies in each state", func(s *scenario) {
		s.run("kubectl", "create", "poddisruptionbudget", "keep-web", "--selector=app=web", "--min-available=1")
		s.run("kubectl", "wait", "--for=jsonpath={.status.currentHealthy}=1", "poddisruptionbudget/keep-web")
		s.must(s.lab.Stop(s.Context(), "w1"))
		s.run("ckecli", "repair-queue", "disable")
		s.run("ckecli", "repair-queue", "add", "revive", "lab", s.address("w1"))
		leader.killAndReplace(s)
		s.run("ckecli", "repair-queue", "enable")
		for _, reached := range []func(slipway.RepairEntry) bool{
			func(e slipway.RepairEntry) bool { return e.Stage == slipway.StageDone || e.Step > 0 },
			func(e slipway.RepairEntry) bool { return e.Step == 1 },
			func(slipway.RepairEntry) bool { return powerOns() > 0 },
		} {
			awaitEntry(s, "repair-queue", "the next state", reached)
			leader.killAndReplace(s)
		}
		if entry := s.awaitRepair(slipway.RepairSucceeded); entry.Step != 1 || nudges() != 1 || powerOns() != 1 || reports() == 0 {
			s.Errorf("%+v after %d nudges, %d power-ons and %d reports", entry, nudges(), powerOns(), reports())
		}
		leader.killAndReplace(s)
		s.awaitRepair(slipway.RepairSucceeded)
		s.awaitUncordon("w1")
		s.wantText(s.run("ckecli", "history"), "nudged w1")
	})

	s.step("procedures that cannot succeed, for a machine outside the cluster", func(s *scenario) {
		s.must(s.lab.Stop(s.Context(), "s1"))
		s.run("ckecli", "repair-queue", "add", "futile", "lab", s.address("s1"))
		s.wantText(s.awaitRepair(slipway.RepairFailed).Reason, "last step")
		s.run("ckecli", "repair-queue", "add", "hangs", "lab", s.address("s1"))
		s.wantText(s.awaitRepair(slipway.RepairFailed).Reason, "ended after 1s")
		s.refused("pgrep", "-f", "^sleep 987654")
		s.wantText(s.run("ckecli", "repair-queue", "delete-finished"), "0\n1\n2")
		s.run("ckecli", "repair-queue", "wait", "--timeout-seconds", "240")
	})

	s.step("automatic repair stands down while two nodes are off", func(s *scenario) {
		s.file.Repair.AutoRepair = &slipway.AutoRepair{Operation: "revive", MachineType: "lab", AfterSeconds: new(10)}
		s.apply()
		s.run("ckecli", "auto-repair", "disable")
		s.must(s.lab.Stop(s.Context(), "w1"))
		s.must(s.lab.Stop(s.Context(), "w2"))
		s.awaitStatus("both nodes down", func(status slipway.ClusterStatus) bool { return status.Kubernetes.ReadyNodes == 1 })
		s.run("ckecli", "auto-repair", "enable")
		status := s.awaitStatus("word of it", func(status slipway.ClusterStatus) bool {
			return slices.ContainsFunc(status.Plan, func(d slipway.Difference) bool { return strings.Contains(d.WaitsFor, "stands down") })
		})
		if len(status.RepairQueue.Entries) > 0 {
			s.Fatalf("%+v", status.RepairQueue)
		}
		s.must(s.lab.Start(s.Context(), "w1"))
		if entry := s.awaitRepair(slipway.RepairSucceeded); entry.Nodename != "w2" || entry.Index != 3 {
			s.Errorf("%+v", entry)
		}
		s.awaitConverged()
		s.awaitUncordon("w2")
	})
}
