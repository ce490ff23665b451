//go:build mtest

package mtest

import (
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/dashboard/browsertest"
	"github.com/slipway-k8s/slipway/internal/lab"
)

// dashboardData is all that a tab is given of the cluster and of one node, with the status of each answer.
func dashboardData(tab *browsertest.Tab, address string) string {
	return browsertest.Eval[string](tab, `Promise.all(["view", "node?address=" + `+strconv.Quote(address)+`].map(async path => {
		const answer = await fetch("/dashboard/api/" + path);
		return answer.status + " " + await answer.text();
	})).then(answers => answers.join("\n"))`)
}

func TestDashboard(t *testing.T) {
	const secret = "s3cr3t-of-the-file"
	browsertest.Find(t)
	s := boot(t, lab.Options{ControlPlanes: 3, Workers: 2})
	tells := []string{"sh", "-c", "echo " + secret}
	s.file.Reboot.RebootCommand = []string{"true", secret}
	s.file.Repair.RepairProcedures = []slipway.RepairProcedure{{MachineTypes: []string{"lab"}, RepairOperations: []slipway.RepairOperation{{
		Operation: "power-cycle", HealthCheckCommand: tells, RepairSteps: []slipway.RepairStep{{RepairCommand: tells, WatchSeconds: new(3600)}},
	}}}}
	s.apply()
	daemon := s.daemon()
	browser := browsertest.Start(t, s.command).NewTab(t)
	link := s.run("ckecli", "dashboard", "--print-url")
	address, err := url.Parse(link)
	s.must(err)
	page := address.Scheme + "://" + address.Host + "/dashboard/"
	step := func(name string, body func(*scenario, *browsertest.Tab)) {
		s.step(name, func(s *scenario) { body(s, browser.For(s.T)) })
	}

	step("without credentials it shows nothing", func(s *scenario, tab *browsertest.Tab) {
		s.awaitConverged()
		for _, path := range []string{"", "api/view", "api/node?address=" + s.address("cp1")} {
			tab.Open(page + path)
			tab.Await("body", "ckecli dashboard")
			if text := browsertest.Eval[string](tab, "document.documentElement.outerHTML"); strings.Contains(text, "cp1") || strings.Contains(text, s.address("w1")) {
				s.Fatalf("%s shows:\n%s", page+path, text)
			}
		}
		tab.Open(page)
		tab.Screenshot("lab-login")
		tab.Journal()
	})

	step("the link logs in to a healthy cluster", func(s *scenario, tab *browsertest.Tab) {
		tab.Open(link)
		tab.Await("#verdict", "All is well", "5 of 5 nodes are Ready")
		tab.Await("#grid", "cp1", "cp2", "cp3", "w1", "w2")
		tab.Await("#etcd", "Healthy", "leader")
		tab.Await("#certificates", "certificates on nodes", "kubernetes CA")
		tab.Await("#history", "Done")
		tab.Screenshot("lab-healthy")
		tab.Press("/cp2" + kb.Enter + kb.Enter)
		tab.Await("#detail", s.address("cp2"), "kube-apiserver", "etcd In sync", "kubernetes.io/hostname=cp2")
		tab.Screenshot("lab-node")
		tab.Open(page)
	})

	step("it shows a host that is off, the queues and a pending change", func(s *scenario, tab *browsertest.Tab) {
		s.must(s.lab.Stop(s.Context(), "cp3"))
		tab.Await("#verdict", "needs attention", "cp3 is unreachable", "etcd: degraded")
		s.run("ckecli", "repair-queue", "add", "power-cycle", "lab", s.address("cp3"))
		tab.Await("#repairs", "cp3", "power-cycle", "waits for its health check to pass")
		s.run("ckecli", "reboot-queue", "add", "cp1")
		s.file.Options.Etcd.ExtraArgs = []string{"--initial-cluster-token=" + secret, "--snapshot-count=9000"}
		s.run("ckecli", "cluster", "set", s.save())
		tab.Await("#reboots", "cp1", "waits for")
		tab.Await("#plan", "connect to cp3", "update etcd on", "waits for")
		tab.Await("#tiles", "4 of 5")
		tab.Screenshot("lab-failing")

		s.eventually("the health check's words in the status", func() error {
			return unless(strings.Contains(s.run("ckecli", "status", "-o", "full"), "it says: "+secret), "they are not there")
		})
		s.wantText(s.run("ckecli", "history"), secret)
		tab.Await("#history", "cp3")
		if data := dashboardData(tab, s.address("cp3")); strings.Contains(data, secret) || strings.Contains(data, "snapshot-count") || !strings.Contains(data, "power-cycle") {
			s.Fatalf("the page is given:\n%s", data)
		}
	})

	step("it works with all control planes down", func(s *scenario, tab *browsertest.Tab) {
		s.must(s.lab.Stop(s.Context(), "cp1"))
		s.must(s.lab.Stop(s.Context(), "cp2"))
		tab.Await("#verdict", "The cluster is out of reach", "3 nodes are unreachable")
		tab.Open(s.run("ckecli", "dashboard", "--print-url"))
		tab.Await("#verdict", "The cluster is out of reach", "etcd: no quorum")
		tab.Screenshot("lab-down")
		requests, complaints := tab.Journal()
		for _, request := range requests {
			if !strings.HasPrefix(request, page) {
				s.Errorf("the page asked for %s", request)
			}
		}
		if len(complaints) > 0 {
			s.Errorf("the console shows %q", complaints)
		}
	})

	step("it notices that the daemon is gone, and that its login went with it", func(s *scenario, tab *browsertest.Tab) {
		s.must(daemon.Process.Kill())
		tab.Await("#outdated", "The connection is lost")
		s.awaitExit(daemon)
		s.daemon("--http", address.Host)
		tab.Await("#notice", "You are not logged in")
		if text := tab.Text("body"); strings.Contains(text, "cp1") {
			s.Fatalf("the page still shows:\n%s", text)
		}
	})
}
