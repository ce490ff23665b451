//go:build mtest

package waiter

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/kube/kubetest"
	"github.com/slipway-k8s/slipway/internal/manifest"
	"github.com/slipway-k8s/slipway/internal/readiness"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

const gadgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.%[1]s},
spec: {group: %[1]s, scope: Cluster, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`

func TestWithRealAPIServer(t *testing.T) {
	server := kubetest.Start(t)
	client := kube.New(kube.Options{Dial: server.Dial, TLS: server.TLS, Blind: true})
	defer client.Close()
	client.SetServers([]string{"cp1"})
	create := func(text string) {
		documents, err := manifest.Load(manifest.Stdin, strings.NewReader(text))
		testkit.Must(t, err)
		testkit.Eventually(t, "the creation of "+documents[0].Key(), func() bool {
			m, err := client.Mapping(t.Context(), documents[0].GroupVersionKind())
			if err == nil {
				_, err = client.Dynamic().Resource(m.Resource).Namespace(documents[0].Namespace).Create(t.Context(), documents[0].Object(), metav1.CreateOptions{})
			}
			return err == nil
		})
	}
	// wait calls meanwhile once, when it has found something missing.
	wait := func(ctx context.Context, meanwhile func(), names ...string) (string, error) {
		var targets []Target
		for _, name := range names {
			target, err := Parse(name, "")
			testkit.Must(t, err)
			targets = append(targets, target)
		}
		var once sync.Once
		outcomes, err := Wait(ctx, client, targets, Options{Timeout: time.Minute, Interval: 100 * time.Millisecond, Progress: func(outcomes []Outcome) {
			if outcomes[0].Status == readiness.NotFound {
				once.Do(meanwhile)
			}
		}})
		var lines []string
		for _, o := range outcomes {
			lines = append(lines, o.QualifiedKey()+" "+string(o.Status))
		}
		return strings.Join(lines, ", "), err
	}

	got, err := wait(t.Context(), func() {
		create(fmt.Sprintf(gadgetCRD, "a.example.com"))
		create("{apiVersion: a.example.com/v1, kind: Gadget, metadata: {name: a}}")
		create("{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: default}}")
		create("{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: kube-system}}")
	}, "default:cm/b", "default:cm/b", "kube-system:cm/b", "ConfigMap.core/default/b", "ignored:gadgets.a.example.com/a")
	if want := "Gadget.a.example.com/a Current, ConfigMap.core/default/b Current, ConfigMap.core/kube-system/b Current"; err != nil || got != want {
		t.Errorf("objects and a kind that came later gave %s: %v", got, err)
	}

	create(fmt.Sprintf(gadgetCRD, "b.example.com"))
	create("{apiVersion: b.example.com/v1, kind: Gadget, metadata: {name: a}}")
	for name, complaint := range map[string]string{
		"gadget/a":              "write gadget.a.example.com or gadget.b.example.com",
		"default:deploymentt/a": "no kind named deploymentt",
		"deployment/a":          "a Deployment is in a namespace",
	} {
		_, err := wait(t.Context(), func() {}, name)
		testkit.WantError(t, err, complaint)
	}

	ctx, cancel := context.WithCancel(t.Context())
	got, err = wait(ctx, cancel, "default:secret/absent")
	if testkit.WantError(t, err, "canceled"); got != "Secret.core/default/absent NotFound" {
		t.Errorf("an interrupted wait gave %s", got)
	}

	_, err = wait(t.Context(), func() { client.SetServers(nil) }, "default:secret/absent")
	testkit.WantError(t, err, "look at default:secret/absent: no API server")
}
