//go:build mtest

package mtest

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
)

func TestAPISecurity(t *testing.T) {
	s := build(t, lab.Options{ControlPlanes: 1, Workers: 2})
	s.restConfig()
	s.step("strangers get only health and version", strangersGetOnlyHealth)
	s.step("the control plane has no profiling and no old TLS", controlPlaneIsHardened)
	s.step("a worker's keys reach only what is its own", workerReachesOnlyItsOwn)
	s.step("an administrator may make any Node", administratorMakesANode)
	s.step("an old list of nodes harms none that runs", oldListIsHarmless)
	s.step("a removed worker cannot register again", removedWorkerStaysOut)
}

func strangersGetOnlyHealth(s *scenario) {
	admin := s.kubernetesAdmin()
	stranger := showing(admin, nil)
	for _, path := range []string{"/livez", "/livez?exclude=etcd", "/readyz", "/readyz?verbose", "/healthz", "/version", "/version/"} {
		s.wantStatus(stranger, s.urlOn("https", "cp1", "6443", path), http.StatusOK)
	}
	// Not even a role that is bound by mistake lets them in.
	s.run("kubectl", "create", "clusterrolebinding", "mistake", "--clusterrole=cluster-admin", "--group=system:unauthenticated")
	for _, path := range []string{"/", "/api", "/apis", "/api/v1/secrets", "/metrics", "/readyz/etcd", "/openid/v1/jwks"} {
		s.wantStatus(admin, s.urlOn("https", "cp1", "6443", path), http.StatusOK)
		s.wantStatus(stranger, s.urlOn("https", "cp1", "6443", path), http.StatusUnauthorized)
	}
	s.run("kubectl", "delete", "clusterrolebinding", "mistake")
}

func controlPlaneIsHardened(s *scenario) {
	admin := s.kubernetesAdmin()
	for _, port := range []string{"6443", "10257", "10259"} {
		s.wantStatus(admin, s.urlOn("https", "cp1", port, "/metrics"), http.StatusOK)
		s.wantStatus(admin, s.urlOn("https", "cp1", port, "/debug/pprof/"), http.StatusNotFound)
		s.must(s.shakeHands(admin, "cp1:"+port, tls.VersionTLS12))
		if err := s.shakeHands(admin, "cp1:"+port, tls.VersionTLS11); !strings.Contains(fmt.Sprint(err), "remote error: tls: protocol version not supported") {
			s.Errorf("port %s should refuse TLS 1.1, but gave %v", port, err)
		}
	}
}

// loginOf logs in to the API server with one of a host's certificates.
func (s *scenario) loginOf(host, name string) *rest.Config {
	config := rest.AnonymousClientConfig(s.restConfig())
	config.Host, config.Dial = s.urlOn("https", "cp1", "6443", ""), s.lab.DialContext
	config.CertData = []byte(s.on(host, "cat /etc/kubernetes/pki/"+name+".crt"))
	config.KeyData = []byte(s.on(host, "cat /etc/kubernetes/pki/"+name+".key"))
	return config
}

func (s *scenario) nodesAs(login *rest.Config) typedcorev1.NodeInterface {
	client, err := typedcorev1.NewForConfig(login)
	s.must(err)
	return client.Nodes()
}

func (s *scenario) annotateNode(nodes typedcorev1.NodeInterface, name string) error {
	_, err := nodes.Patch(s.Context(), name, types.MergePatchType, []byte(`{"metadata": {"annotations": {"example.com/touched": "yes"}}}`), metav1.PatchOptions{})
	return err
}

func workerReachesOnlyItsOwn(s *scenario) {
	s.must(demo.LoadImage(s.Context(), s.lab, "w1", "w2"))
	for _, host := range []string{"w1", "w2"} {
		s.run("kubectl", "create", "secret", "generic", "of-"+host, "--from-literal=key=value")
		s.startIdlePod("on-"+host, host, func(pod *corev1.PodSpec) {
			pod.Volumes = []corev1.Volume{{Name: "secret", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "of-" + host}}}}
		})
	}
	keys := strings.Fields(s.on("w1", `find /etc /var/lib /run /opt /root /home -path /etc/ssh -prune -o -type f -size -64k -print0 |
		xargs -0 grep -ls -e '^-----BEGIN .*PRIVATE KEY' | sort`))
	if !slices.Equal(keys, []string{"/etc/kubernetes/pki/kube-proxy.key", "/etc/kubernetes/pki/kubelet.key"}) {
		s.Errorf("w1 holds the keys %q", keys)
	}

	const yes, no = http.StatusOK, http.StatusForbidden
	admin, logins := s.kubernetesAdmin(), []*rest.Config{s.loginOf("w1", "kubelet"), s.loginOf("w1", "kube-proxy")}
	var holders []*tls.Config
	for _, login := range logins {
		holders = append(holders, s.tlsClient(string(login.CAData), string(login.CertData), string(login.KeyData)))
	}
	api := s.urlOn("https", "cp1", "6443", "")
	for url, kubeletAndProxy := range map[string][2]int{
		api + "/api/v1/namespaces/default/secrets/of-w1":                {yes, no},
		api + "/api/v1/namespaces/default/secrets/of-w2":                {no, no},
		api + "/api/v1/namespaces/default/secrets":                      {no, no},
		api + "/api/v1/secrets":                                         {no, no},
		api + "/api/v1/configmaps":                                      {no, no},
		api + "/api/v1/namespaces/default/pods/on-w1":                   {yes, no},
		api + "/api/v1/namespaces/default/pods/on-w2":                   {no, no},
		api + "/api/v1/namespaces/default/pods/on-w2/log":               {no, no},
		api + "/api/v1/pods":                                            {no, no},
		api + "/api/v1/nodes/w1":                                        {yes, yes},
		api + "/api/v1/nodes/w2":                                        {no, yes},
		api + "/api/v1/nodes":                                           {no, yes},
		api + "/api/v1/nodes/w2/proxy/pods":                             {no, no},
		api + "/api/v1/services":                                        {yes, yes},
		api + "/api/v1/namespaces/default/endpoints/kubernetes":         {yes, no},
		api + "/apis/discovery.k8s.io/v1/endpointslices":                {no, yes},
		api + "/apis/certificates.k8s.io/v1/certificatesigningrequests": {yes, no},
		s.urlOn("https", "w2", "10250", "/pods"):                        {no, no},
		s.urlOn("https", "cp1", "10250", "/pods"):                       {no, no},
	} {
		s.wantStatus(admin, url, yes)
		for i, holder := range holders {
			s.wantStatus(holder, url, kubeletAndProxy[i])
		}
	}

	s.must(s.annotateNode(s.nodesAs(logins[0]), "w1"))
	for _, login := range logins {
		nodes := s.nodesAs(login)
		for _, err := range []error{s.annotateNode(nodes, "w2"), nodes.Delete(s.Context(), "w2", metav1.DeleteOptions{})} {
			if !apierrors.IsForbidden(err) {
				s.Errorf("changing w2 with a key of w1 gave %v", err)
			}
		}
	}

	root := s.etcdRoot()
	for at, rightful := range map[string]*tls.Config{"cp1:2379": root, "cp1:2382": root, "cp1:2380": s.etcdPeer()} {
		s.must(s.shakeHands(rightful, at, tls.VersionTLS12))
		for _, holder := range holders {
			if err := s.shakeHands(showing(rightful, holder), at, tls.VersionTLS12); !strings.Contains(fmt.Sprint(err), "remote error: tls:") {
				s.Errorf("etcd at %s should refuse a key of w1, but gave %v", at, err)
			}
		}
	}

	// A pod of cluster DNS may run on any worker, and leaves its token there.
	dns := s.bearerOf(s.run("kubectl", "create", "token", "--namespace=kube-system", "cke-cluster-dns")).CoreV1()
	_, err := dns.Pods("").List(s.Context(), metav1.ListOptions{})
	s.must(err)
	if _, err := dns.Secrets("default").Get(s.Context(), "of-w2", metav1.GetOptions{}); !apierrors.IsForbidden(err) {
		s.Errorf("reading a Secret as cluster DNS gave %v", err)
	}
}

// administratorMakesANode does as the conformance test of a Node's life cycle does, while a controller looks on.
func administratorMakesANode(s *scenario) {
	daemon, nodes := s.daemon(), s.api().Nodes()
	_, err := nodes.Create(s.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "fake"}, Spec: corev1.NodeSpec{Unschedulable: true},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, metav1.CreateOptions{})
	s.must(err)
	s.awaitStatus("the controller notices the Node", func(status slipway.ClusterStatus) bool {
		return slices.ContainsFunc(status.Plan, func(d slipway.Difference) bool { return d.Summary == "account for Node fake" })
	})
	s.must(s.annotateNode(nodes, "fake"))
	s.must(nodes.Delete(s.Context(), "fake", metav1.DeleteOptions{}))
	s.awaitConverged()
	s.signal(daemon, syscall.SIGTERM)
	s.awaitExit(daemon)
}

const unlisted = "the cluster file does not list this node"

// tryToRegister changes nothing. A Node that is admitted and exists already gives "already exists".
func (s *scenario) tryToRegister(nodes typedcorev1.NodeInterface, name string) error {
	_, err := nodes.Create(s.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (s *scenario) awaitRegistration(nodes typedcorev1.NodeInterface, name, answer string) {
	s.Helper()
	s.eventually(name+" is told: "+answer, func() error {
		err := s.tryToRegister(nodes, name)
		return unless(strings.Contains(fmt.Sprint(err), answer), "it got %v", err)
	})
}

// oldListIsHarmless puts the policy back to before w1 was added, as a restore of etcd would, while no controller runs.
func oldListIsHarmless(s *scenario) {
	asW1 := s.nodesAs(s.loginOf("w1", "kubelet"))
	s.awaitRegistration(asW1, "w1", "already exists")
	s.run("kubectl", "patch", "validatingadmissionpolicy", "cke-listed-nodes", "--type=json",
		`--patch=[{"op": "replace", "path": "/spec/variables/0/expression", "value": "['cp1']"}]`)
	s.awaitRegistration(asW1, "w1", unlisted)

	s.on("w1", "systemctl stop cke-kubelet")
	s.run("kubectl", "patch", "node", "w1", "--subresource=status", `--patch={"status": {"nodeInfo": {"osImage": "stale"}}}`)
	s.on("w1", "systemctl start cke-kubelet")
	s.eventually("the restarted kubelet updates its Node", func() error {
		node, err := asW1.Get(s.Context(), "w1", metav1.GetOptions{})
		s.must(err)
		return unless(node.Status.NodeInfo.OSImage != "stale" && isReady(*node), "its status is %s", &node.Status)
	})

	s.run("kubectl", "delete", "validatingadmissionpolicybinding", "cke-listed-nodes")
	s.apply()
	s.run("kubectl", "get", "validatingadmissionpolicybinding", "cke-listed-nodes")
	s.wantText(s.run("kubectl", "get", "validatingadmissionpolicy", "cke-listed-nodes", "--output=jsonpath={.spec.variables[0].expression}"), `"w1"`)
	s.awaitRegistration(asW1, "w1", "already exists")
}

func removedWorkerStaysOut(s *scenario) {
	asW2 := s.nodesAs(s.loginOf("w2", "kubelet"))
	s.run("kubectl", "delete", "pod", "on-w2", "--grace-period=1")
	s.setNodes([]string{"cp1"}, []string{"w1"})
	s.apply("--yes")
	s.awaitRegistration(asW2, "w2", unlisted)

	s.setNodes([]string{"cp1"}, []string{"w1", "w2"})
	s.figure("adding a worker", func() { s.apply() })
	s.wantNodesReady()
	s.awaitRegistration(asW2, "w2", "already exists")
	s.Logf("figure: refusals that its kubelet met: %d", strings.Count(s.on("w2", "journalctl -u cke-kubelet"), unlisted))
}
