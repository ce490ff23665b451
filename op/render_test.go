package op_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/tools/clientcmd"
	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// installed returns a service as it was sent to the first control plane.
func (d *driver) installed(name service.Name) *unit { return d.hosts["192.0.2.1"].units[name] }

// configOf reads the file that --config names as the program would, but refuses unknown and repeated keys.
func configOf[T runtime.Object](d *driver, name service.Name) T {
	d.t.Helper()
	scheme := runtime.NewScheme()
	testkit.Must(d.t, errors.Join(kubeletv1beta1.AddToScheme(scheme), proxyv1alpha1.AddToScheme(scheme), schedulerv1.AddToScheme(scheme)))
	u, content := d.installed(name), ""
	for _, arg := range u.spec.Args {
		if path, found := strings.CutPrefix(arg, "--config="); found {
			content = u.file(path)
		}
	}
	object, _, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer().Decode([]byte(content), nil, nil)
	config, ok := object.(T)
	if err != nil || !ok {
		d.t.Fatalf("the configuration of %s is a %T: %v\n%s", name, object, err, content)
	}
	return config
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func TestDefaultConfigs(t *testing.T) {
	d := converged(t, "")
	kubelet := configOf[*kubeletv1beta1.KubeletConfiguration](d, service.Kubelet)
	equal(t, "cgroupDriver", kubelet.CgroupDriver, "systemd")
	equal(t, "clusterDomain", kubelet.ClusterDomain, "cluster.local")
	equal(t, "enableProfilingHandler", *kubelet.EnableProfilingHandler, false)
	equal(t, "enableDebugFlagsHandler", *kubelet.EnableDebugFlagsHandler, false)
	equal(t, "tlsMinVersion", kubelet.TLSMinVersion, "VersionTLS12")
	equal(t, "failSwapOn", *kubelet.FailSwapOn, false)
	equal(t, "containerRuntimeEndpoint", kubelet.ContainerRuntimeEndpoint, "unix:///run/containerd/containerd.sock")
	proxy := configOf[*proxyv1alpha1.KubeProxyConfiguration](d, service.Proxy)
	equal(t, "clusterCIDR", proxy.ClusterCIDR, "10.244.0.0/16")
	equal(t, "metricsBindAddress", proxy.MetricsBindAddress, "192.0.2.1:10249")
	equal(t, "hostnameOverride", proxy.HostnameOverride, "cp1")
	scheduler := configOf[*schedulerv1.KubeSchedulerConfiguration](d, service.Scheduler)
	equal(t, "enableProfiling", *scheduler.EnableProfiling, false)
}

func TestUsersConfigs(t *testing.T) {
	d := converged(t, `
options:
  kubelet:
    boot_taints: [{key: booting, effect: NoSchedule}]
    config:
      apiVersion: kubelet.config.k8s.io/v1beta1
      kind: KubeletConfiguration
      cgroupDriver: cgroupfs
      healthzPort: 10300
      enableProfilingHandler: true
      clusterDNS: [192.0.2.99]
      registerWithTaints: [{key: own, effect: NoSchedule}, {key: booting, effect: NoExecute}]
      authentication: {anonymous: {enabled: true}, webhook: {cacheTTL: 1m}}
      authorization: {mode: AlwaysAllow}
  kube-proxy:
    config:
      apiVersion: kubeproxy.config.k8s.io/v1alpha1
      kind: KubeProxyConfiguration
      metricsBindAddress: 0.0.0.0:10301
      conntrack: {maxPerCore: 0}
      clientConnection: {kubeconfig: /elsewhere, burst: 7}
  kube-scheduler:
    config:
      apiVersion: kubescheduler.config.k8s.io/v1
      kind: KubeSchedulerConfiguration
      leaderElection: {leaderElect: false, resourceName: own}
      clientConnection: {kubeconfig: /elsewhere}
`)
	kubelet := configOf[*kubeletv1beta1.KubeletConfiguration](d, service.Kubelet)
	equal(t, "cgroupDriver", kubelet.CgroupDriver, "cgroupfs")
	equal(t, "containerd's use of systemd", strings.Contains(d.installed(service.Containerd).spec.Files[0].Content, "SystemdCgroup = false"), true)
	equal(t, "clusterDNS", fmt.Sprint(kubelet.ClusterDNS), "[192.0.2.1]")
	equal(t, "enableProfilingHandler", *kubelet.EnableProfilingHandler, true)
	equal(t, "anonymous", *kubelet.Authentication.Anonymous.Enabled, false)
	equal(t, "cacheTTL", kubelet.Authentication.Webhook.CacheTTL.Minutes(), 1)
	equal(t, "authorization", kubelet.Authorization.Mode, "Webhook")
	equal(t, "kubelet's probe", d.installed(service.Kubelet).spec.Liveness.URL, "http://127.0.0.1:10300/healthz")
	var taints []string
	for _, taint := range kubelet.RegisterWithTaints {
		taints = append(taints, taint.ToString())
	}
	equal(t, "registerWithTaints", fmt.Sprint(taints), "[own:NoSchedule booting:NoSchedule]")

	proxy := configOf[*proxyv1alpha1.KubeProxyConfiguration](d, service.Proxy)
	equal(t, "maxPerCore", *proxy.Conntrack.MaxPerCore, 0)
	equal(t, "tcpEstablishedTimeout", proxy.Conntrack.TCPEstablishedTimeout.Hours(), 24)
	equal(t, "kube-proxy's kubeconfig", proxy.ClientConnection.Kubeconfig, "/etc/kubernetes/proxy/kubeconfig")
	equal(t, "burst", proxy.ClientConnection.Burst, 7)
	equal(t, "kube-proxy's probe", d.installed(service.Proxy).spec.Liveness.URL, "http://127.0.0.1:10301/healthz")

	scheduler := configOf[*schedulerv1.KubeSchedulerConfiguration](d, service.Scheduler)
	equal(t, "leaderElect", *scheduler.LeaderElection.LeaderElect, true)
	equal(t, "resourceName", scheduler.LeaderElection.ResourceName, "own")
	equal(t, "the scheduler's kubeconfig", scheduler.ClientConnection.Kubeconfig, "/etc/kubernetes/scheduler/kubeconfig")
}

func TestUsersTextStaysText(t *testing.T) {
	const (
		line = `it's "odd": %s %h $HOME ${x} {{.}} \n <&> # é`
		text = line + "\n---\nkind: Other\n\ttab\n"
	)
	quoted := func(s string) []byte {
		encoded, err := json.Marshal(s)
		testkit.Must(t, err)
		return encoded
	}
	arg := "'--note=" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	d := converged(t, fmt.Sprintf(`
name: %[1]s
nodes: [{address: 192.0.2.1, hostname: cp1, user: ops, control_plane: true, annotations: {note: %[2]s}}]
options:
  kubelet:
    extra_args: [%[3]s]
    extra_env: {NOTE: %[2]s}
    extra_files: [{path: /etc/note, content: %[2]s}]
    config: {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, providerID: %[2]s}
  kube-proxy:
    config: {apiVersion: kubeproxy.config.k8s.io/v1alpha1, kind: KubeProxyConfiguration, ipvs: {scheduler: %[2]s}}
  kube-scheduler:
    config: {apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{schedulerName: %[2]s}]}
`, quoted(line), quoted(text), quoted(arg)))

	kubelet := d.installed(service.Kubelet)
	equal(t, "the arguments", strings.Join(kubelet.spec.ExtraArgs, "|"), "--note="+text)
	equal(t, "the variable", kubelet.spec.Env["NOTE"], text)
	equal(t, "the file", kubelet.file("/etc/note"), text)
	equal(t, "the annotation", d.kube.nodes["cp1"].Marks.Annotations["note"], text)
	equal(t, "providerID", configOf[*kubeletv1beta1.KubeletConfiguration](d, service.Kubelet).ProviderID, text)
	equal(t, "ipvs.scheduler", configOf[*proxyv1alpha1.KubeProxyConfiguration](d, service.Proxy).IPVS.Scheduler, text)
	equal(t, "schedulerName", *configOf[*schedulerv1.KubeSchedulerConfiguration](d, service.Scheduler).Profiles[0].SchedulerName, text)
	equal(t, "the use of --cluster-name", slices.Contains(d.installed(service.ControllerManager).spec.Args, "--cluster-name="+line), true)

	kubeconfig, err := clientcmd.Load([]byte(kubelet.file("/etc/kubernetes/kubelet/kubeconfig")))
	testkit.Must(t, err)
	equal(t, "the context's cluster", kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster, line)
	equal(t, "the server", kubeconfig.Clusters[line].Server, "https://127.0.0.1:16443")
}

func TestAKubeletWithoutHealthzIsNotProbed(t *testing.T) {
	d := converged(t, "options: {kubelet: {config: {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, healthzPort: 0}}}")
	equal(t, "the probe", d.installed(service.Kubelet).spec.Liveness, service.Probe{})
}
