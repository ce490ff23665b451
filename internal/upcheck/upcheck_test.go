package upcheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// upgradeOf takes a cluster with three nodes and the given further text through the versions.
func upgradeOf(t *testing.T, text string, versions ...string) Upgrade {
	t.Helper()
	u := Upgrade{Cluster: &slipway.Cluster{}}
	testkit.Must(t, yaml.Unmarshal([]byte("nodes: [{}, {labels: {gpu: a}}, {labels: {gpu: a}}]\n"+text), u.Cluster))
	for _, version := range versions {
		v, err := release.For(version)
		testkit.Must(t, err)
		u.Walk = append(u.Walk, v)
	}
	u.From, u.Walk = u.Walk[0], u.Walk[1:]
	return u
}

// wantFindings compares each finding, as "kind: message", with phrases that are joined by " … ".
func wantFindings(t *testing.T, findings []slipway.UpgradeFinding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprintf("%s: %s", f.Kind, f.Message))
	}
	if !slices.EqualFunc(got, want, func(line, phrases string) bool {
		return !slices.ContainsFunc(strings.Split(phrases, " … "), func(phrase string) bool { return !strings.Contains(line, phrase) })
	}) {
		t.Errorf("found:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestWhatIsAsked(t *testing.T) {
	u := upgradeOf(t, `
options:
  etcd: {extra_args: [--version=false, -h, --a, --, --b]}
  kube-api: {extra_args: ["--feature_gates A=true,B=false", --feature-gates=A=false, --x-password=hunter2, --x-token hunter2]}
  kube-scheduler: {extra_args: [--a], management_state: Unmanaged}
  kube-proxy: {extra_args: [--feature-gates=A=true], config: {featureGates: {B: true}}}
  kubelet: {extra_args: [--oom-score-adj -999], config: {featureGates: {A: true, B: true}}}
node_groups:
- {match_labels: {gpu: none}, kubelet: {extra_args: [--unused]}}
- {match_labels: {gpu: a}, kubelet: {extra_args: [--feature-gates=C=true], config: {featureGates: {A: null, B: false}}}}
`, "1.34")
	var got []string
	for _, one := range usages(u.Cluster) {
		got = append(got, fmt.Sprint(one.program, " ", len(one.flags), wordsOf(one.flags...), wordsOf(one.gates...)))
	}
	want := []string{
		"etcd 1 [--a] []",
		"kube-apiserver 4 [--feature_gates A=true,B=false --feature-gates=A=false --x-password=1 --x-token 1] [--feature-gates=B=false --feature-gates=A=false]",
		"kubelet 1 [--oom-score-adj -999] [--feature-gates=A=true --feature-gates=B=true]",
		"kubelet 2 [--oom-score-adj -999 --feature-gates=C=true] [--feature-gates=B=false --feature-gates=C=true]",
		"kube-proxy 1 [--feature-gates=A=true] [--feature-gates=B=true]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAMissingProgramIsSaidToBeUnchecked(t *testing.T) {
	u := upgradeOf(t, `options: {etcd: {extra_args: [--experimental-a=1, --b]}, kubelet: {extra_args: [--c]}}`, "1.36", "1.37")
	u.Cluster.Artifacts.Directory = t.TempDir()
	findings, err := Arguments(t.Context(), u, t.TempDir(), nil)
	testkit.Must(t, err)
	wantFindings(t, findings,
		"unchecked: etcd 3.7.4 could not be asked",
		"rejected: etcd 3.7.4 rejects --experimental-a in options.etcd.extra_args",
		"unchecked: kubelet 1.37.2 could not be asked")
}

func resource(key, apiVersion string) *state.Resource {
	kind, name, _ := strings.Cut(key, "/")
	return state.NewResource(key, fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s}}", apiVersion, kind, name))
}

func TestRemovedAPIs(t *testing.T) {
	serving := func(name string, samples ...string) Server {
		text := "# TYPE " + deprecatedMetric + " gauge\nother{group=\"x\"} 1\n"
		for _, sample := range samples {
			text += deprecatedMetric + "{" + sample + "} 1\n"
		}
		return Server{name, func(context.Context) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }}
	}
	const classes = `group="storage.k8s.io",removed_release="1.35",resource="volumeattributesclasses",subresource="",version="v1alpha1"`
	servers := []Server{
		serving("cp1", classes, `group="",removed_release="",resource="endpoints",subresource="",version="v1"`),
		{"cp2", func(context.Context) (io.ReadCloser, error) { return nil, errors.New("it is not healthy") }},
		serving("cp3", classes, `group="later.k8s.io",removed_release="1.100",resource="things",subresource="",version="v1beta1"`),
	}
	stored := state.Resources{}
	for key, apiVersion := range map[string]string{
		"VolumeAttributesClass/fast": "storage.k8s.io/v1alpha1", "ServiceCIDR/more": "networking.k8s.io/v1beta1",
		"Namespace/a": "v1", "Widget/b": "example.com/v1beta1",
	} {
		stored[key] = resource(key, apiVersion)
	}
	const (
		unchecked = "unchecked: the API server on cp2 … not healthy"
		first     = "removed-api: Kubernetes 1.35 no longer serves storage.k8s.io/v1alpha1 volumeattributesclasses … on cp1, cp3: … (VolumeAttributesClass/fast)"
		last      = "removed-api: Kubernetes 1.37 no longer serves networking.k8s.io/v1beta1 servicecidrs, and stored resources use it (ServiceCIDR/more)"
	)
	wantFindings(t, RemovedAPIs(t.Context(), upgradeOf(t, "", "1.34", "1.35", "1.36", "1.37"), servers, stored), unchecked, last, first)
	wantFindings(t, RemovedAPIs(t.Context(), upgradeOf(t, "", "1.34", "1.35"), servers, stored), unchecked, first)
	wantFindings(t, RemovedAPIs(t.Context(), upgradeOf(t, "", "1.34.2", "1.34.3"), servers, stored))
}
