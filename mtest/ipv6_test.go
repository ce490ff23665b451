//go:build mtest

package mtest

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
	"github.com/slipway-k8s/slipway/internal/podnet"
)

func TestIPv6Only(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 3, Workers: 2, Subnets: 2, IPFamily: lab.IPv6})
	s.wantFamiliesWork(corev1.IPv6Protocol)
	for _, host := range s.hosts() {
		if found := s.on(host, "ip -4 -o address show scope global; ip -4 route"); found != "" {
			t.Errorf("%s has IPv4:\n%s", host, found)
		}
	}
	s.step("a command takes an address in any spelling", func(s *scenario) {
		spelled := strings.ToUpper(netip.MustParseAddr(s.address("w1")).StringExpanded())
		s.wantText(s.run("ckecli", "ssh", spelled, "hostname"), "w1")
	})
}

func TestDualStack(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 2, Subnets: 2, IPFamily: lab.DualStack})
	s.wantFamiliesWork(corev1.IPv4Protocol, corev1.IPv6Protocol)
}

// wantFamiliesWork builds the cluster, and has a pod on w2 use those on cp1, which shares its link, and on w1, which does not.
func (s *scenario) wantFamiliesWork(families ...corev1.IPFamily) {
	defer s.showNetworkOnFailure()
	s.apply()
	s.wantNodesReady()
	s.must(demo.LoadImage(s.Context(), s.lab, s.hosts()...))
	for _, host := range s.hosts() {
		s.startWeb(host, families)
	}
	talk := func(s *scenario) {
		for i, family := range families {
			tunnel := map[corev1.IPFamily]string{corev1.IPv4Protocol: podnet.TunnelName, corev1.IPv6Protocol: podnet.Tunnel6Name}[family]
			for server, device := range map[string]string{"cp1": "eth0", "w1": tunnel} {
				s.eventually(fmt.Sprintf("w2's pod fetches %s's Service over %s", server, family), func() error { return s.fetchWeb("w2", server, family) })
				s.eventually("the server logs the client's own address", func() error {
					log, err := s.try("kubectl", "logs", "web-"+server)
					return unless(err == nil && strings.Contains(log, s.podAddress("w2", i)+"]:"), "%v\n%s", err, log)
				})
				s.wantText(s.on("w2", "ip route get "+s.podAddress(server, i)), " dev "+device+" ")
			}
			// The router between them knows no way back to a pod.
			w1, _ := s.file.FindNode("w1")
			s.wantText(s.run("kubectl", "exec", "web-w2", "--", "sh", "-c", "echo | timeout 20 nc "+w1.Addresses()[i].String()+" 22"), "SSH-")
		}
	}
	s.step("pods reach Services and hosts", talk)
	s.step("nothing is left to do", func(s *scenario) { s.run("ckecli", "plan", "--exit-code") })
	s.step("they do again after reboots, with no controller", func(s *scenario) {
		s.must(s.lab.Reboot(s.Context(), "w1"))
		s.must(s.lab.Reboot(s.Context(), "w2"))
		talk(s)
	})
}

// startWeb creates the pod web-HOST, and for each family a Service such as web-HOST-ipv6.
func (s *scenario) startWeb(host string, families []corev1.IPFamily) {
	api, labels := s.api(), map[string]string{"web": host}
	s.eventually("the pod is accepted", func() error {
		_, err := api.Pods("default").Create(s.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "web-" + host, Labels: labels},
			Spec: corev1.PodSpec{NodeName: host, Containers: []corev1.Container{{
				Name: "web", Image: demo.Image, ImagePullPolicy: corev1.PullNever,
				Command: []string{"sh", "-c", "hostname > /tmp/index.html && exec httpd -f -vv -p 80 -h /tmp"},
			}}},
		}, metav1.CreateOptions{})
		return err
	})
	for _, family := range families {
		_, err := api.Services("default").Create(s.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: webService(host, family)},
			Spec:       corev1.ServiceSpec{Selector: labels, IPFamilies: []corev1.IPFamily{family}, Ports: []corev1.ServicePort{{Port: 80}}},
		}, metav1.CreateOptions{})
		s.must(err)
	}
}

func webService(host string, family corev1.IPFamily) string {
	return "web-" + host + "-" + strings.ToLower(string(family))
}

// fetchWeb resolves the name in a step of its own, since the wget of Debian's static busybox crashes on host names.
func (s *scenario) fetchWeb(client, server string, family corev1.IPFamily) error {
	record := map[corev1.IPFamily]string{corev1.IPv4Protocol: "a", corev1.IPv6Protocol: "aaaa"}[family]
	inPod := func(args ...string) (string, error) {
		return output(s.command("kubectl", append([]string{"exec", "web-" + client, "--", "timeout", "3"}, args...)...))
	}
	answer, err := inPod("nslookup", "-type="+record, webService(server, family)+".default.svc.cluster.local")
	if err != nil {
		return err
	}
	_, records, _ := strings.Cut(answer, "Name:")
	_, text, _ := strings.Cut(records, "Address: ")
	address, err := netip.ParseAddr(text)
	if err != nil {
		return fmt.Errorf("no address in:\n%s", answer)
	}
	page, err := inPod("wget", "-qO-", "http://"+netip.AddrPortFrom(address, 80).String())
	if err != nil {
		return err
	}
	return unless(page == "web-"+server, "%s says %q", address, page)
}

// podAddress returns the address of a host's web pod in the cluster's first or second family.
func (s *scenario) podAddress(host string, family int) string {
	return s.run("kubectl", "get", "pod", "web-"+host, "-o", fmt.Sprintf("jsonpath={.status.podIPs[%d].ip}", family))
}

func (s *scenario) showNetworkOnFailure() {
	if !s.Failed() {
		return
	}
	objects, _ := s.try("kubectl", "get", "nodes,pods,services,endpointslices", "-A", "-o", "wide", "--request-timeout=10s")
	s.Log(objects)
	for _, host := range s.hosts() {
		text, err := s.tryOn(host, `ip -brief address; ip route; ip -6 route
			for unit in pod-network node-dns kube-proxy kubelet; do journalctl -n 12 --no-pager -o cat -u cke-$unit; done`)
		s.Logf("%s: %v\n%s", host, err, text)
	}
}
