//go:build mtest

package upcheck

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/kube/kubetest"
	"github.com/slipway-k8s/slipway/internal/lab/supply"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func programsOf(t *testing.T, version string) supply.Set {
	t.Helper()
	set, err := supply.Ensure(t.Context(), supply.Options{KubernetesVersion: version})
	testkit.Must(t, err)
	return set
}

func TestRealProgramsJudgeTheSettings(t *testing.T) {
	dir := programsOf(t, "1.37").Dir
	programsOf(t, "1.34")
	const text = `
options:
  etcd:
    extra_args: [--experimental-compaction-batch-limit=500, --snapshot-count 5000, --auth-token=simple]
  kube-api:
    extra_args: ["--feature-gates=SidecarContainers=true,DynamicResourceAllocation=false,ContextualLogging=true", --max_requests_inflight=9]
  kube-controller-manager:
    extra_args: [--use-service-account-credentials=true]
  kube-scheduler:
    extra_args: [--profiling, --master=none]
  kube-proxy:
    config: {featureGates: {SidecarContainers: true}}
  kubelet:
    extra_args: [--max-pods=50, --oom-score-adj -999]
node_groups:
- {match_labels: {gpu: a}, kubelet: {extra_args: [--pod-infra-container-image=pause]}}
`
	check := func(t *testing.T, text string, versions []string, want ...string) {
		u := upgradeOf(t, text, versions...)
		u.Cluster.Artifacts.Directory = dir
		findings, err := Arguments(t.Context(), u, t.TempDir(), nil)
		testkit.Must(t, err)
		wantFindings(t, findings, want...)
	}
	t.Run("1.34 takes them", func(t *testing.T) { check(t, text, []string{"1.37", "1.34"}) })
	t.Run("1.37 does not", func(t *testing.T) {
		check(t, text, []string{"1.34", "1.37"},
			"rejected: etcd 3.7.4 rejects --experimental-compaction-batch-limit in options.etcd.extra_args (flag provided but not defined",
			"rejected: kube-apiserver 1.37.2 rejects the feature gate SidecarContainers in options.kube-api.extra_args (unrecognized",
			"rejected: kube-apiserver 1.37.2 rejects the feature gate DynamicResourceAllocation … locked to true",
			"rejected: kubelet 1.37.2 rejects --pod-infra-container-image in node_groups[0].kubelet.extra_args (unknown flag",
			"rejected: kube-proxy 1.37.2 rejects the feature gate SidecarContainers in options.kube-proxy.config.featureGates")
	})
	t.Run("each program names every bad flag, with the first version", func(t *testing.T) {
		const bad = "{extra_args: [--logging-format=json, --nope, --v=x, --nope-token=hunter2]}"
		var want []string
		for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"} {
			prefix := "rejected: " + name + " 1.34.3 rejects "
			want = append(want, prefix+"--nope in … (unknown flag: --nope): … after the upgrade", prefix+"--v in … (invalid argument", prefix+"--nope-token in … (unknown flag: --nope-token)")
		}
		check(t, "options: {kube-api: &bad "+bad+", kube-controller-manager: *bad, kube-scheduler: *bad, kubelet: *bad, kube-proxy: *bad}",
			[]string{"1.34.2", "1.34.3", "1.37"}, want...)
	})
	t.Run("gates are judged together", func(t *testing.T) {
		check(t, `options: {kubelet: {config: {featureGates: {CoordinatedLeaderElection: true, PodLevelResources: false, InPlacePodLevelResourcesVerticalScaling: true}}}}`,
			[]string{"1.34", "1.37"}, "rejected: kubelet 1.37.2 rejects the feature gate … depends on")
	})
}

// The API server answers for these two, so it must know all that they list.
func TestTheAPIServerKnowsTheGatesOfNodes(t *testing.T) {
	listed := regexp.MustCompile(`(\w+)=true\|false \(.*default=(\w+)\)`)
	for _, version := range []string{"1.34", "1.37"} {
		set := programsOf(t, version)
		judge, err := open(t.Context(), set.Path("kube-apiserver"), nil)
		testkit.Must(t, err)
		for _, name := range []string{"kubelet", "kube-proxy"} {
			help, err := exec.Command(set.Path(name), "--help").Output()
			testkit.Must(t, err)
			var u usage
			for _, m := range listed.FindAllStringSubmatch(string(help), -1) {
				u.gates = append(u.gates, gate("", m[1], m[2]))
			}
			refused, err := judge.refusedGates(t.Context(), u)
			if err != nil || len(refused) > 0 || len(u.gates) < 100 {
				t.Errorf("%s %s lists %d gates, of which the API server refuses %v (%v)", name, version, len(u.gates), refused, err)
			}
		}
	}
}

func TestAProgramWithoutItsExecuteBitIsAsked(t *testing.T) {
	u := upgradeOf(t, `options: {etcd: {extra_args: [--nope]}}`, "1.36", "1.37")
	u.Cluster.Artifacts.Directory = t.TempDir()
	folder := filepath.Join(u.Cluster.Artifacts.Directory, "etcd", u.Walk[0].Etcd, runtime.GOARCH)
	testkit.Must(t, os.CopyFS(folder, os.DirFS(filepath.Dir(programsOf(t, "1.37").Path("etcd")))))
	testkit.Must(t, os.Chmod(filepath.Join(folder, "etcd"), 0o644))
	cache := t.TempDir()
	findings, err := Arguments(t.Context(), u, cache, nil)
	testkit.Must(t, err)
	wantFindings(t, findings, "rejected: etcd 3.7.4 rejects --nope")
	if left, _ := os.ReadDir(cache); len(left) > 0 {
		t.Errorf("the cache still holds %v", left)
	}
}

func TestARealServerTellsOfARemovedAPI(t *testing.T) {
	api := kubetest.Start(t, "--runtime-config=networking.k8s.io/v1beta1=true")
	client := kube.New(kube.Options{Dial: api.Dial, TLS: api.TLS, Blind: true})
	defer client.Close()
	client.SetServers([]string{"cp1"})
	var servers []Server
	for _, name := range []string{"cp1", "cp2"} {
		servers = append(servers, Server{name, func(ctx context.Context) (io.ReadCloser, error) { return client.Metrics(ctx, name) }})
	}
	testkit.Eventually(t, "the API server answers", func() bool {
		_, err := client.API().CoreV1().Endpoints("default").List(t.Context(), metav1.ListOptions{})
		return err == nil
	})
	toLast := upgradeOf(t, "", "1.34", "1.37")
	wantFindings(t, RemovedAPIs(t.Context(), toLast, servers[:1], nil))

	_, err := client.API().NetworkingV1beta1().ServiceCIDRs().List(t.Context(), metav1.ListOptions{})
	testkit.Must(t, err)
	testkit.Eventually(t, "the request is counted", func() bool { return len(RemovedAPIs(t.Context(), toLast, servers[:1], nil)) > 0 })
	wantFindings(t, RemovedAPIs(t.Context(), toLast, servers, nil),
		"unchecked: the API server on cp2", "removed-api: Kubernetes 1.37 no longer serves networking.k8s.io/v1beta1 servicecidrs … on cp1:")
	wantFindings(t, RemovedAPIs(t.Context(), upgradeOf(t, "", "1.34", "1.36"), servers[:1], nil))
}
