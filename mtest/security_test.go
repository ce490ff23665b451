//go:build mtest

package mtest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
)

func TestSecurity(t *testing.T) {
	// With two subnets there is a tunnel, and so its port.
	s := boot(t, lab.Options{ControlPlanes: 1, Workers: 2, Subnets: 2})
	s.file.Registries = []slipway.Registry{{Host: "private.invalid", RegistryAccess: slipway.RegistryAccess{Credential: registryUser}}}
	s.setCredential(newLogin(registryUser), oddPassword)
	s.apply()
	s.must(demo.WriteKubeconfig(t.Context(), s.lab))
	s.must(demo.LoadImage(t.Context(), s.lab, "w1"))

	// No check builds on another, so all run whichever fails.
	for _, check := range []struct {
		name string
		body func(*scenario)
	}{
		{"the ports are those in the docs", portsAreDocumented},
		{"kubelet has no anonymous access", kubeletNeedsALogin},
		{"kubelet has no read-only port", kubeletHasNoReadOnlyPort},
		{"profiling is off", hostsDoNotProfile},
		{"TLS is 1.2 or newer", hostsRefuseOldTLS},
		{"etcd needs a client certificate", etcdNeedsACertificate},
		{"etcd does not run as root", etcdIsNotRoot},
		{"node DNS is no open resolver", nodeDNSIsClosed},
		{"a pod verifies kubelets", podVerifiesKubelets},
		{"an aggregated server can verify the API server", aggregationIsPublished},
		{"keys are 0600", keysArePrivate},
	} {
		t.Run(check.name, func(t *testing.T) { check.body(&scenario{T: t, lab: s.lab, file: s.file}) })
	}

	// This also shows that the probes above notice what is open.
	s.step("the defaults yield to the file", func(s *scenario) {
		s.node("w1").Labels, s.node("w2").Labels = map[string]string{"open": "true"}, map[string]string{"self-signed": "true"}
		s.file.NodeGroups = []slipway.NodeGroup{
			{Name: "open", MatchLabels: s.node("w1").Labels, Kubelet: slipway.GroupKubeletParams{Config: s.withKeys(s.file.Options.Kubelet.Config,
				`{"enableProfilingHandler": true, "enableDebugFlagsHandler": true, "readOnlyPort": 10255}`)}},
			{Name: "self-signed", MatchLabels: s.node("w2").Labels, Kubelet: s.selfSignedKubelet("w2")},
		}
		s.file.Options.Proxy.Config = s.withKeys(s.file.Options.Proxy.Config, `{"enableProfiling": true}`)
		s.file.DNSClients = []string{s.outsiderAddress("w1")}
		s.apply()

		admin := s.kubernetesAdmin()
		s.wantStatus(admin, s.urlOn("https", "w1", "10250", "/debug/pprof/cmdline"), http.StatusOK)
		s.wantStatus(admin, s.urlOn("https", "w1", "10250", "/debug/flags/v"), http.StatusNotAcceptable) // It takes only PUT.
		s.wantStatus(nil, s.urlOn("http", "w1", "10255", "/pods"), http.StatusOK)
		s.wantStatus(nil, s.urlOn("http", "w1", "10249", "/debug/pprof/"), http.StatusOK)
		s.awaitOutsiderAnswered("w1")
		s.wantOutsiderRefused("w2") // The router has another address on that link.
	})

	s.step("the API server verifies kubelets", func(s *scenario) {
		s.wantText(s.run("kubectl", "get", "--raw", "/api/v1/nodes/w1/proxy/healthz"), "ok")
		s.wantText(s.refused("kubectl", "get", "--raw", "/api/v1/nodes/w2/proxy/healthz"), "certificate signed by unknown authority")
	})
}

// withKeys sets top-level keys of a configuration.
func (s *scenario) withKeys(config slipway.ComponentConfig, keys string) slipway.ComponentConfig {
	var merged map[string]json.RawMessage
	s.must(json.Unmarshal(config, &merged))
	s.must(json.Unmarshal([]byte(keys), &merged))
	encoded, err := json.Marshal(merged)
	s.must(err)
	return encoded
}

// selfSignedKubelet serves with a certificate that has the right names and the wrong signer.
func (s *scenario) selfSignedKubelet(host string) slipway.GroupKubeletParams {
	const path = "/etc/kubernetes/self-signed"
	certificate, key, err := certutil.GenerateSelfSignedCertKey(s.address(host), nil, []string{host})
	s.must(err)
	return slipway.GroupKubeletParams{GroupParams: slipway.GroupParams{
		ExtraArgs:  []string{"--tls-cert-file=" + path + ".crt", "--tls-private-key-file=" + path + ".key"},
		ExtraFiles: []slipway.ExtraFile{{Path: path + ".crt", Content: string(certificate)}, {Path: path + ".key", Content: string(key)}},
	}}
}

// tlsClient trusts a CA. It shows its certificate, if it has one, even to a server that asks for those of another CA.
func (s *scenario) tlsClient(ca, certificate, key string) *tls.Config {
	s.Helper()
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
		s.Fatalf("no certificate in %q", ca)
	}
	if certificate != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		s.must(err)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return config
}

// showing returns a client that trusts what one does, and has the certificate of another, or none for nil.
func showing(trusting, holder *tls.Config) *tls.Config {
	config := trusting.Clone()
	config.GetClientCertificate = nil
	if holder != nil {
		config.GetClientCertificate = holder.GetClientCertificate
	}
	return config
}

func (s *scenario) kubernetesAdmin() *tls.Config {
	config := s.restConfig()
	return s.tlsClient(string(config.CAData), string(config.CertData), string(config.KeyData))
}

func (s *scenario) urlOn(scheme, host, port, path string) string {
	return scheme + "://" + net.JoinHostPort(s.address(host), port) + path
}

// wantStatus asks from the lab's network, and returns the body.
func (s *scenario) wantStatus(client *tls.Config, url string, status int) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	s.must(err)
	response, err := (&http.Transport{DialContext: s.lab.DialContext, TLSClientConfig: client, DisableKeepAlives: true}).RoundTrip(request)
	s.must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	s.must(err)
	if response.StatusCode != status {
		s.Errorf("%s gave %s, want %d: %.200s", url, response.Status, status, body)
	}
	return string(body)
}

// startIdlePod runs busybox until the lab ends, once edit has had its say.
func (s *scenario) startIdlePod(name, host string, edit func(*corev1.PodSpec)) {
	s.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		NodeName: host, Containers: []corev1.Container{{Name: "idle", Image: demo.Image, Command: []string{"sleep", "inf"}}},
	}}
	edit(&pod.Spec)
	pods := s.api().Pods("default")
	s.eventually("the pod's ServiceAccount", func() error {
		_, err := pods.Create(s.Context(), pod, metav1.CreateOptions{})
		return err
	})
	s.eventually("a running pod "+name, func() error {
		pod, err := pods.Get(s.Context(), name, metav1.GetOptions{})
		s.must(err)
		return unless(pod.Status.Phase == corev1.PodRunning, "%+v", pod.Status)
	})
}
