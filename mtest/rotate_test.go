//go:build mtest

package mtest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
	"github.com/slipway-k8s/slipway/internal/vault/vaulttest"
	"github.com/slipway-k8s/slipway/internal/wait"
)

const (
	// oldSecrets fill more than two pages.
	oldSecrets     = 220
	rotateTimeout  = "--timeout=12m"
	accountFolder  = "/var/run/secrets/kubernetes.io/serviceaccount/"
	webhookObjects = `{apiVersion: v1, kind: Secret, metadata: {name: hook, namespace: default, annotations: {cke.cybozu.com/issue-cert: hook}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook, annotations: {cke.cybozu.com/inject-cacert: "true"}},
  webhooks: [{name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: default, name: hook}}}]}`
)

func TestRotate(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 3, Workers: 2})
	s.wantPodsTalk("w1", "w1")
	s.resources("set", webhookObjects)
	s.run("ckecli", "wait")
	s.makeOldSecrets()
	// No rotation builds on another, so one that fails does not end the scenario.
	rotation := func(name string, body func(*scenario)) {
		s.Run(name, func(t *testing.T) { body(&scenario{T: t, lab: s.lab, file: s.file, env: s.env}) })
	}
	rotation("the CAs, across a killed leader and with a worker off", rotateCAs)
	rotation("the service account key", rotateServiceAccountKey)
	rotation("the encryption key", rotateEncryptionKey)
}

func rotateCAs(s *scenario) {
	// A replica of the DNS on a dead node would use up its budget.
	s.run("kubectl", "drain", "w2", "--delete-emptydir-data")
	s.must(s.lab.Stop(s.Context(), "w2"))
	old, oldEtcd, oldPod, oldHook := s.apiThroughRivers("w1"), s.etcdWithIssued("root-issue"), s.podConfig(), s.webhookPair()
	oldUser := s.restConfig()
	oldCA, proxies := s.run("ckecli", "ca", "get", "kubernetes"), s.invocations("*rivers", "cp1", "cp2", "cp3", "w1")

	stop := s.startLoad(old.ConfigMaps("default"), "ca")
	s.figure("rotate ca", func() {
		first := s.background("ckecli", "rotate", "ca", rotateTimeout)
		s.awaitLog(first, "restart kube-apiserver on cp2")
		s.signal(first, syscall.SIGKILL)
		s.awaitExit(first)
		s.wantText(s.rotate("ca"), "so no other begins", "w2 does not answer", "issue every kubeconfig", "ckecli rotate finish")
	})
	stop()
	// What was handed out before still works, though it knows only the old CAs.
	s.must(s.logIn(oldPod))
	s.must(askEtcd(s.Context(), oldEtcd))
	s.must(s.verifyWebhook(oldHook))

	current, pods := s.apiThroughRivers("w1"), s.podNames()
	s.run("kubectl", "create", "poddisruptionbudget", "keep-web", "--selector=app=web", "--min-available=1")
	stop = s.startLoad(current.ConfigMaps("default"), "ca-finish")
	s.figure("rotate finish --restart-pods", func() {
		finish := s.background("ckecli", "rotate", "finish", "--restart-pods", "--yes", rotateTimeout)
		s.awaitLog(finish, "keep-web")
		s.must(askAPI(s.Context(), old))
		s.run("kubectl", "delete", "poddisruptionbudget", "keep-web")
		if <-finish.exited; !finish.ProcessState.Success() {
			s.Fatal(finish.log())
		}
		s.Log(finish.log())
	})
	stop()
	if left := slices.DeleteFunc(s.podNames(), func(name string) bool { return !slices.Contains(pods, name) }); len(left) > 0 {
		s.Errorf("these pods were not restarted: %v", left)
	}
	s.wantRestarted(proxies, s.invocations("*rivers", "cp1", "cp2", "cp3", "w1"))
	s.wantCAsGone(oldUser, oldEtcd, oldCA)
	s.must(s.logIn(s.podConfig()))
	s.must(s.verifyWebhook(s.webhookPair()))
	if s.verifyWebhook(oldHook) == nil {
		s.Error("the webhook's old certificate is still trusted")
	}

	s.must(s.lab.Start(s.Context(), "w2"))
	s.run("kubectl", "uncordon", "w2")
	s.figure("w2 catches up", func() { s.run("ckecli", "wait") })
	s.wantPodsTalk("w1", "w2")
	s.run("kubectl", "rollout", "status", "deployment/web")
	s.run("kubectl", "logs", "deployment/web") // The API server and w2's kubelet accept each other.
	s.wantNodesReady()
}

func rotateEncryptionKey(s *scenario) {
	client, old := s.apiThroughRivers("w1"), s.encryptionKeys("cp1")
	stopLoad, stopCounting := s.startLoad(client.ConfigMaps("default"), "encryption"), s.countInSecret(client)
	s.figure("rotate encryption-key", func() { s.rotate("encryption-key") })
	status := s.status()
	if c := condition(status, slipway.ConditionMigrating); !status.Converged || c.Reason != "RotationAwaitsFinish" {
		s.Errorf("the status says %s, and %+v", status.TaskSummary, c)
	}
	if keys := s.encryptionKeys("cp3"); !slices.Equal(keys[1:], old) {
		s.Errorf("cp3 has the keys %v, after %v", keys, old)
	}
	s.figure("rotate finish", func() { s.rotate("finish", "--yes") })
	stopCounting()
	stopLoad()
	s.wantOnlyNewEncryptionKey(old)
	s.must(s.logIn(s.podConfig()))
}

func TestRotateWithVault(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1})
	vault := vaulttest.Start(t, s.lab)
	s.run("env", "VAULT_ADDR="+vault.URL, "VAULT_TOKEN="+vaulttest.Token, "ckecli", "vault", "init", "--cacert", vault.CAFile)
	s.apply()
	s.wantPodsTalk("cp1", "cp1")
	s.makeOldSecrets()
	old, oldEtcd, oldPod := s.api(), s.etcdWithIssued("root-issue"), s.podConfig()
	oldUser := s.restConfig()
	oldCA, oldKeys := s.run("ckecli", "ca", "get", "kubernetes"), s.encryptionKeys("cp1")
	s.run("kubectl", "run", "bare", "--image", demo.Image, "--image-pull-policy=Never", "--", "sleep", "inf")

	s.rotate("ca", "--yes")
	s.rotate("encryption-key", "--yes")
	s.rotate("service-account-key", "--yes")
	s.must(askAPI(s.Context(), old))
	s.must(s.logIn(oldPod))

	s.restConfig()
	s.wantText(s.rotate("finish", "--restart-pods", "--yes"), "restart them yourself: default/bare\n", "of ca is finished", "of encryption-key is finished")
	s.wantCAsGone(oldUser, oldEtcd, oldCA)
	s.wantOnlyNewEncryptionKey(oldKeys)
	s.must(s.logIn(s.podConfig()))
	s.run("ckecli", "plan", "--exit-code")
}

// rotate returns all that `ckecli rotate` printed.
func (s *scenario) rotate(args ...string) string {
	s.Helper()
	text, err := s.try("ckecli", append(append([]string{"rotate"}, args...), rotateTimeout)...)
	s.Log(text)
	s.must(err)
	return text
}

func askAPI(ctx context.Context, client *typedcorev1.CoreV1Client) error {
	_, err := client.ConfigMaps("default").Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	return err
}

func askEtcd(ctx context.Context, client *clientv3.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestDeadline)
	defer cancel()
	_, err := client.Get(ctx, "/registry/namespaces/default")
	return err
}

// podConfig holds the token and the CAs that the pod client has now.
func (s *scenario) podConfig() *rest.Config {
	read := func(name string) string {
		return s.run("kubectl", "exec", "deployment/client", "--", "cat", accountFolder+name)
	}
	return &rest.Config{BearerToken: read("token"), TLSClientConfig: rest.TLSClientConfig{CAData: []byte(read("ca.crt"))}, Dial: s.lab.DialContext}
}

// logIn asks every API server for something that only a known user may read.
func (s *scenario) logIn(config *rest.Config) error {
	for _, n := range s.file.ControlPlanes() {
		at := rest.CopyConfig(config)
		at.Host = "https://" + net.JoinHostPort(n.Address, "6443")
		client, err := typedcorev1.NewForConfig(at)
		if err == nil {
			err = client.RESTClient().Get().AbsPath("/api").Do(s.Context()).Error()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", n.Hostname, err)
		}
	}
	return nil
}

func (s *scenario) podNames() []string {
	return strings.Fields(s.run("kubectl", "get", "pods", "--all-namespaces", "-o", "jsonpath={.items[?(@.status.phase=='Running')].metadata.name}"))
}

func (s *scenario) webhookPair() tls.Certificate {
	secret, err := s.api().Secrets("default").Get(s.Context(), "hook", metav1.GetOptions{})
	s.must(err)
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	s.must(err)
	return pair
}

// verifyWebhook checks a certificate against the injected bundle.
func (s *scenario) verifyWebhook(pair tls.Certificate) error {
	bundle, err := base64.StdEncoding.DecodeString(s.run("kubectl", "get", "validatingwebhookconfiguration", "hook", "-o", "jsonpath={.webhooks[0].clientConfig.caBundle}"))
	s.must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "hook.default.svc"})
	return err
}

// wantCAsGone fails unless clients from before a rotation are refused, new ones are let in, and pods are told of one CA alone.
func (s *scenario) wantCAsGone(old *rest.Config, oldEtcd *clientv3.Client, oldCA string) {
	s.Helper()
	old.Dial = s.lab.DialContext
	if err := s.logIn(old); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		s.Errorf("an old kubeconfig gets: %v", err)
	}
	old.CAData = s.restConfig().CAData
	if err := s.logIn(old); !apierrors.IsUnauthorized(err) {
		s.Errorf("an old certificate gets: %v", err)
	}
	s.must(askEtcd(s.Context(), s.etcdWithIssued("root-issue")))
	if askEtcd(s.Context(), oldEtcd) == nil {
		s.Error("etcd takes an old certificate")
	}
	for name, fields := range map[string][]string{"kube-root-ca.crt": {"ca.crt"}, "extension-apiserver-authentication": {"client-ca-file", "requestheader-client-ca-file"}} {
		published, err := s.api().ConfigMaps("kube-system").Get(s.Context(), name, metav1.GetOptions{})
		s.must(err)
		for _, field := range fields {
			if bundle := published.Data[field]; strings.Count(bundle, "BEGIN") != 1 || strings.Contains(bundle, oldCA) {
				s.Errorf("%s of %s is:\n%s", field, name, bundle)
			}
		}
	}
}

func (s *scenario) makeOldSecrets() {
	secrets := s.api().Secrets("default")
	for i := range oldSecrets {
		_, err := secrets.Create(s.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("old-", i), Labels: map[string]string{"old": "true"}},
			StringData: map[string]string{"name": fmt.Sprint("old-", i)}, Immutable: new(i%2 == 0),
		}, metav1.CreateOptions{})
		s.must(err)
	}
}

// countInSecret keeps raising a number in a Secret. Stopping it fails the test if a write failed or was undone.
func (s *scenario) countInSecret(client *typedcorev1.CoreV1Client) (stop func()) {
	secrets := client.Secrets("default")
	_, err := secrets.Create(s.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "counter"}, StringData: map[string]string{"n": "0"}}, metav1.CreateOptions{})
	s.must(err)
	ctx, cancel := context.WithCancel(s.Context())
	var counting sync.WaitGroup
	counting.Go(func() {
		for n := 0; wait.Sleep(ctx, 250*time.Millisecond) == nil; n++ {
			was, next := base64.StdEncoding.EncodeToString([]byte(strconv.Itoa(n))), base64.StdEncoding.EncodeToString([]byte(strconv.Itoa(n+1)))
			patch := fmt.Appendf(nil, `[{"op": "test", "path": "/data/n", "value": %q}, {"op": "replace", "path": "/data/n", "value": %q}]`, was, next)
			if _, err := secrets.Patch(context.WithoutCancel(ctx), "counter", "application/json-patch+json", patch, metav1.PatchOptions{}); err != nil {
				s.Errorf("write %d of the Secret: %v", n+1, err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		counting.Wait()
	}
	s.Cleanup(stop)
	return stop
}

// wantOnlyNewEncryptionKey fails unless one new key is all that the API servers have and that etcd's Secrets are under.
func (s *scenario) wantOnlyNewEncryptionKey(old []string) {
	s.Helper()
	stored, err := s.etcdWithIssued("root-issue").Get(s.Context(), "/registry/secrets/", clientv3.WithPrefix())
	s.must(err)
	for _, n := range s.file.ControlPlanes() {
		keys := s.encryptionKeys(n.Hostname)
		if len(keys) != 1 || slices.Contains(old, keys[0]) {
			s.Fatalf("%s has the keys %v, after %v", n.Hostname, keys, old)
		}
		for _, kv := range stored.Kvs {
			if !strings.HasPrefix(string(kv.Value), "k8s:enc:aescbc:v1:"+strings.Trim(keys[0], `"`)+":") {
				s.Fatalf("%s begins with %.40q", kv.Key, kv.Value)
			}
		}
		list, err := s.apiOn(n.Hostname).Secrets("default").List(s.Context(), metav1.ListOptions{LabelSelector: "old"})
		s.must(err)
		intact := slices.DeleteFunc(list.Items, func(secret corev1.Secret) bool { return string(secret.Data["name"]) != secret.Name })
		if len(intact) != oldSecrets || len(stored.Kvs) < oldSecrets {
			s.Fatalf("%s can read %d of %d Secrets, and etcd has %d", n.Hostname, len(intact), oldSecrets, len(stored.Kvs))
		}
	}
}
