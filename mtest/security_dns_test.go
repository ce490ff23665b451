//go:build mtest

package mtest

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"

	"github.com/slipway-k8s/slipway/op/parts"
)

const apiServiceName = "kubernetes.default.svc.cluster.local."

func nodeDNSIsClosed(s *scenario) {
	s.wantPodsResolve("w1") // The name is now in the cache, which must not answer others either.
	for _, host := range s.hosts() {
		s.wantOutsiderRefused(host)
	}
	answer := s.on("w2", "busybox nslookup -type=a "+apiServiceName+" "+s.address("w1")+" 2>&1 || true")
	s.wantText(answer, "REFUSED")
}

// wantPodsResolve has a pod and a host-network pod ask their node.
func (s *scenario) wantPodsResolve(host string) {
	s.Helper()
	s.startIdlePod("resolver", host, func(*corev1.PodSpec) {})
	s.startIdlePod("host-resolver", host, func(pod *corev1.PodSpec) { pod.HostNetwork, pod.DNSPolicy = true, corev1.DNSClusterFirstWithHostNet })
	for _, pod := range []string{"resolver", "host-resolver"} {
		s.eventually("an answer for "+pod, func() error {
			text, err := s.try("kubectl", "exec", pod, "--", "nslookup", "-type=a", apiServiceName)
			fromNode, right := strings.Contains(text, s.address(host)+":53"), strings.Contains(text, parts.ServiceAddress(s.file.ServiceSubnet, 1).String())
			return unless(err == nil && fromNode && right, "%v: %s", err, text)
		})
	}
}

// wantOutsiderRefused asks from the lab's router, which has a private address on the host's link and is no node.
func (s *scenario) wantOutsiderRefused(host string) {
	s.Helper()
	for _, network := range []string{"udp", "tcp"} {
		for _, name := range []string{apiServiceName, "outside.invalid."} {
			if answer := s.askNodeDNS(network, host, name); answer.RCode != dnsmessage.RCodeRefused {
				s.Errorf("%s should refuse %s over %s, but gave %v", host, name, network, answer.RCode)
			}
		}
	}
}

func (s *scenario) awaitOutsiderAnswered(host string) {
	s.Helper()
	s.eventually("an answer for the router", func() error {
		answer := s.askNodeDNS("udp", host, apiServiceName)
		return unless(len(answer.Answers) == 1, "got %v", answer.RCode)
	})
}

// outsiderAddress is the router's, as a host sees it.
func (s *scenario) outsiderAddress(host string) string {
	conn, err := s.lab.DialContext(s.Context(), "udp", host+":53")
	s.must(err)
	defer func() { _ = conn.Close() }()
	address, _, err := net.SplitHostPort(conn.LocalAddr().String())
	s.must(err)
	return address
}

func (s *scenario) askNodeDNS(network, host, name string) (answer dnsmessage.Message) {
	s.Helper()
	query, err := (&dnsmessage.Message{
		Header:    dnsmessage.Header{RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
	}).Pack()
	s.must(err)
	// A query that arrives while the cache reloads may be lost.
	s.eventually("a reply from the DNS cache of "+host, func() error {
		reply, err := s.exchangeDNS(network, host, query)
		if err != nil {
			return err
		}
		return answer.Unpack(reply)
	})
	return answer
}

func (s *scenario) exchangeDNS(network, host string, query []byte) ([]byte, error) {
	conn, err := s.lab.DialContext(s.Context(), network, host+":53")
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	s.must(conn.SetDeadline(time.Now().Add(5 * time.Second)))
	if network == "tcp" {
		query = append(binary.BigEndian.AppendUint16(nil, uint16(len(query))), query...)
	}
	if _, err := conn.Write(query); err != nil {
		return nil, err
	}
	size, atLeast := uint16(512), 1
	if network == "tcp" {
		if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
			return nil, err
		}
		atLeast = int(size)
	}
	reply := make([]byte, size)
	n, err := io.ReadAtLeast(conn, reply, atLeast)
	return reply[:n], err
}
