//go:build mtest

package mtest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/lab"
	"github.com/slipway-k8s/slipway/internal/lab/demo"
)

func (s *scenario) resources(verb, manifests string) {
	s.Helper()
	command := s.command("ckecli", "resource", verb, "-")
	command.Stdin = strings.NewReader(manifests)
	_, err := output(command)
	s.must(err)
}

func (s *scenario) testdata(name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	s.must(err)
	return string(text)
}

// awaitResource waits until `resource status` says all of that about a key.
func (s *scenario) awaitResource(key string, parts ...string) {
	s.Helper()
	s.eventually("the status of "+key, func() error {
		text := s.run("ckecli", "resource", "status", key)
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%q is not in:\n%s", part, text)
			}
		}
		return nil
	})
}

// wantAllApplied fails unless there are that many resources, and all are applied.
func (s *scenario) wantAllApplied(count int) {
	s.Helper()
	var rows []struct{ Key, State, Message string }
	s.must(json.Unmarshal([]byte(s.run("ckecli", "resource", "status", "-o", "json")), &rows))
	for _, row := range rows {
		if row.State != "Applied" {
			s.Errorf("%+v", row)
		}
	}
	if len(rows) < count {
		s.Errorf("there are %d resources, not %d", len(rows), count)
	}
}

var podTemplateCounter = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="podtemplates".*verb="(\w+)".*\} (\d+)$`)

// podTemplateRequests counts the finished requests for a kind that Kubernetes itself leaves alone.
func (s *scenario) podTemplateRequests() (reads, writes int) {
	for _, match := range podTemplateCounter.FindAllStringSubmatch(s.run("kubectl", "get", "--raw", "/metrics"), -1) {
		n, err := strconv.Atoi(match[2])
		s.must(err)
		if verb := match[1]; verb == "GET" || verb == "LIST" || verb == "WATCH" {
			reads += n
		} else {
			writes += n
		}
	}
	return reads, writes
}

func TestResources(t *testing.T) {
	s := boot(t, lab.Options{ControlPlanes: 1})
	s.file.PodNetwork = nil
	s.apply()
	s.must(demo.LoadImage(t.Context(), s.lab, "cp1"))
	s.must(demo.WriteKubeconfig(t.Context(), s.lab))
	s.on("cp1", "mkdir -p /srv/cni")
	daemon := s.daemon()

	s.step("a Deployment installs the network plugin", func(s *scenario) {
		for _, plugin := range []string{"bridge", "host-local", "loopback"} {
			s.copyTo("cp1", s.program(plugin), "/srv/cni/"+plugin)
		}
		if s.awaitConverged().Ready {
			s.Fatal("the cluster is ready without a network plugin")
		}
		s.resources("set", s.testdata("network-plugin.yaml"))
		s.awaitStatus("a ready cluster with DNS", func(status slipway.ClusterStatus) bool { return status.Ready && status.Kubernetes.DNSReplicas > 0 })
		s.awaitResource("Deployment/net/installer", "Applied", "Current")
	})

	s.step("node DNS answers the plugin's pods, and not the node's link", func(s *scenario) {
		s.wantPodsResolve("cp1")
		s.wantOutsiderRefused("cp1")
	})

	s.step("a webhook works with the injected CA", func(s *scenario) {
		s.installTestProgram("cp1", "webhook")
		s.resources("set", s.testdata("webhook.yaml"))
		s.awaitResource("ValidatingWebhookConfiguration/names", "Applied")
		const limitRange = "{apiVersion: v1, kind: LimitRange, metadata: {namespace: net, name: %s}, spec: {limits: []}}\n---\n"
		s.resources("set", fmt.Sprintf(limitRange+limitRange, "forbidden", "allowed"))
		s.awaitResource("LimitRange/net/allowed", "Applied")
		s.awaitResource("LimitRange/net/forbidden", "Failed", "not under that name")
		s.run("ckecli", "resource", "delete", "LimitRange/net/forbidden")
	})

	s.step("edits are undone", func(s *scenario) {
		s.run("kubectl", "-n", "net", "patch", "secret", "webhook", "-p", `{"stringData": {"other": "edited"}}`)
		s.run("kubectl", "-n", "net", "delete", "configmap", "config")
		s.eventually("the repair", func() error {
			other, _ := s.try("kubectl", "-n", "net", "get", "secret", "webhook", "-o", "go-template={{.data.other | base64decode}}")
			_, err := s.try("kubectl", "-n", "net", "get", "configmap", "config")
			return unless(other == "kept" && err == nil, "the Secret has %q; the ConfigMap: %v", other, err)
		})
	})

	s.step("a blank caBundle is left to its injector", func(s *scenario) {
		s.resources("set", `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: blank}, webhooks: [{name: blank.example.com,
  admissionReviewVersions: [v1], sideEffects: None, clientConfig: {caBundle: Cg==, service: {namespace: net, name: none}}}]}`)
		s.apply()
		s.run("kubectl", "patch", "mutatingwebhookconfiguration", "blank", "--type=json", "-p", `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]`)
		s.apply()
		s.wantText(s.run("kubectl", "get", "mutatingwebhookconfiguration", "blank", "-o", "yaml"), "caBundle: Y2E=")
	})

	s.step("bad resources fail alone, and kinds of one name do not collide", func(s *scenario) {
		const bad = `{apiVersion: v1, kind: ConfigMap, metadata: {name: homeless}}
---
{apiVersion: v1, kind: Secret, metadata: {name: typo, namespace: net}, stringData: {pin: 271828}}
---
{apiVersion: apps/v1, kind: Deploymnet, metadata: {name: typo, namespace: net}}
---
`
		const widget = `{apiVersion: %[1]s/v1, kind: Widget, metadata: {name: one, namespace: net}, spec: {from: %[1]s}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s}, spec: {group: %[1]s, scope: Namespaced,
  names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
`
		s.resources("set", bad+fmt.Sprintf(widget, "a.example.com")+fmt.Sprintf(widget, "b.example.com"))
		s.awaitResource("ConfigMap/homeless", "Failed", "no metadata.namespace")
		s.awaitResource("Secret/net/typo", "Failed", "stringData[pin] must be text")
		s.awaitResource("Deploymnet/net/typo", "Failed", "does not serve the kind Deploymnet")
		for _, group := range []string{"a.example.com", "b.example.com"} {
			s.awaitResource("Widget."+group+"/net/one", "Applied")
			s.wantText(s.run("kubectl", "-n", "net", "get", "widgets."+group, "one", "-o", "jsonpath={.spec.from}"), group)
		}
		failure := s.refused("ckecli", s.applyArgs()...)
		s.Log(failure, s.run("ckecli", "resource", "status"))
		if s.wantText(failure, "ConfigMap/homeless"); strings.Contains(failure+daemon.log(), "271828") {
			s.Error("the Secret's value was shown")
		}
		s.resources("delete", bad)
		s.apply()
	})

	s.step("2,000 resources cost a quiet cluster nothing", func(s *scenario) {
		var many strings.Builder
		for i := range 2000 {
			fmt.Fprintf(&many, "---\n{apiVersion: v1, kind: PodTemplate, metadata: {namespace: net, name: t%d}, template: {spec: {containers: [{name: c, image: none}]}}}\n", i)
		}
		s.figure("storing and applying 2,000 resources", func() {
			s.resources("set", many.String())
			s.apply()
		})
		s.wantAllApplied(2000)
		records := len(s.records())
		reads, writes := s.podTemplateRequests()
		for range 3 {
			s.apply() // Each asks the daemon for a pass.
		}
		s.signal(daemon, syscall.SIGTERM)
		s.awaitExit(daemon)
		s.figure("an apply by a new leader", func() { s.apply() })
		moreReads, moreWrites := s.podTemplateRequests()
		s.Logf("figure: three passes and a new leader made %d reads and %d writes", moreReads-reads, moreWrites-writes)
		if writes != 2000 || moreWrites != writes || moreReads-reads > 50 || len(s.records()) != records {
			s.Errorf("the first apply made %d writes, and the records went from %d to %d", writes, records, len(s.records()))
		}
	})

	s.step("the resources of CKE's users", func(s *scenario) {
		folder, err := filepath.Abs("../../shared/inputs/cke-files/user-resources")
		if _, missing := os.Stat(folder); err != nil || missing != nil {
			s.Skip("the files of CKE's users are not in ../shared")
		}
		// Without a scheduler their pods reach no node, so no image is pulled.
		s.file.Options.Scheduler.ManagementState = slipway.Removed
		s.apply("--yes")
		before := strings.Count(s.run("ckecli", "resource", "list"), "\n") + 1
		s.run("ckecli", "resource", "set", folder)
		s.Log(s.apply())
		s.wantAllApplied(before + 33)
	})
}
