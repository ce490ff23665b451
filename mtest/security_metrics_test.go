//go:build mtest

package mtest

import (
	"crypto/x509"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
)

func podVerifiesKubelets(s *scenario) {
	s.installTestProgram("w1", "scraper")
	s.kubectlApply(s.testdata("scraper.yaml"))
	for _, account := range []string{"scraper", "stranger"} {
		s.startIdlePod(account, "w1", func(pod *corev1.PodSpec) {
			pod.ServiceAccountName = account
			pod.Volumes = []corev1.Volume{{Name: "program", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv/scraper"}}}}
			pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "program", MountPath: "/program"}}
			// These stand in for a site's DNS, which the lab lacks.
			for _, n := range s.file.Nodes {
				pod.HostAliases = append(pod.HostAliases, corev1.HostAlias{IP: n.Address, Hostnames: []string{n.Hostname, "not-" + n.Hostname}})
			}
		})
	}
	nodes, err := s.api().Nodes().List(s.Context(), metav1.ListOptions{})
	s.must(err)
	scraped := map[corev1.NodeAddressType]int{}
	for _, node := range nodes.Items {
		scrape := func(pod, address string) string {
			text, _ := s.try("kubectl", "exec", pod, "--", "/program/scraper", address, strconv.Itoa(int(node.Status.DaemonEndpoints.KubeletEndpoint.Port)))
			return text
		}
		for _, address := range node.Status.Addresses {
			s.eventually("metrics from "+address.Address, func() error {
				text := scrape("scraper", address.Address)
				return unless(strings.HasPrefix(text, "200 OK") && strings.Contains(text, "\nnode_cpu_usage_seconds_total "), "got %s", text)
			})
			scraped[address.Type]++
		}
		s.wantText(scrape("stranger", node.Name), "403 Forbidden")
		s.wantText(scrape("scraper", "not-"+node.Name), fmt.Sprintf("certificate is valid for %s, not not-%[1]s", node.Name))
	}
	if want := len(s.file.Nodes); scraped[corev1.NodeInternalIP] != want || scraped[corev1.NodeHostName] != want {
		s.Errorf("scraped %v, want %d of both InternalIP and Hostname", scraped, want)
	}
}

func aggregationIsPublished(s *scenario) {
	published, err := s.api().ConfigMaps("kube-system").Get(s.Context(), "extension-apiserver-authentication", metav1.GetOptions{})
	s.must(err)
	for key, value := range map[string]string{
		"requestheader-allowed-names": "front-proxy-client", "requestheader-username-headers": "X-Remote-User",
		"requestheader-group-headers": "X-Remote-Group", "requestheader-extra-headers-prefix": "X-Remote-Extra-",
	} {
		if got := published.Data[key]; got != `["`+value+`"]` {
			s.Errorf("%s is %s, want only %s", key, got, value)
		}
	}
	// Were a user's certificate good for the headers, its holder could name any user in them.
	for name, c := range map[string]struct{ certificate, ca string }{
		"front-proxy-client": {s.on("cp1", "cat /etc/kubernetes/pki/aggregation.crt"), "requestheader-client-ca-file"},
		"lab":                {string(s.restConfig().CertData), "client-ca-file"},
	} {
		chain, err := certutil.ParseCertsPEM([]byte(c.certificate))
		s.must(err)
		if got := chain[0].Subject.CommonName; got != name {
			s.Errorf("the certificate of %s names %s", name, got)
		}
		for _, ca := range []string{"requestheader-client-ca-file", "client-ca-file"} {
			roots, err := certutil.NewPoolFromBytes([]byte(published.Data[ca]))
			s.must(err)
			_, err = chain[0].Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
			if (err == nil) != (ca == c.ca) {
				s.Errorf("only %s should verify %s, and %s gave %v", c.ca, name, ca, err)
			}
		}
	}
}
