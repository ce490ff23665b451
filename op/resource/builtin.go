package resource

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/dns"
	"github.com/slipway-k8s/slipway/op/parts"
	"github.com/slipway-k8s/slipway/op/plan"
	"github.com/slipway-k8s/slipway/op/runtime"
	"github.com/slipway-k8s/slipway/op/skew"
	"github.com/slipway-k8s/slipway/static"
)

// values fills the template of the built-in objects.
type values struct {
	Corefile, DNSAddress, DNSImage string
	DNSReplicas                    int
	DNSPullPolicy                  corev1.PullPolicy
	DNSImageIsPulled               bool
	// AddressType is the family of the nodes' primary addresses.
	AddressType string
	// WithdrawnEtcdAddresses are those of members that are about to reboot.
	EtcdAddresses, WithdrawnEtcdAddresses []string
	NodeNames                             []string
}

type object struct {
	ref      observed.ObjectRef
	manifest []byte
}

var builtIn = template.Must(template.New("built-in").Funcs(template.FuncMap{"quote": func(text string) (string, error) {
	quoted, err := json.Marshal(text)
	return string(quoted), err
}}).Parse(static.BuiltInObjects))

// Refs names the objects to watch.
var Refs = sync.OnceValue(func() (refs []observed.ObjectRef) {
	for _, o := range render(values{}) {
		refs = append(refs, o.ref)
	}
	return refs
})

func decideBuiltIn(v *plan.View, p *plan.Plan) {
	kube := v.Seen.Kube
	for _, o := range render(wanted(v)) {
		key := o.ref.Key()
		live, exists := kube.Objects[key]
		written, digest := v.State.Objects[key], service.Digest(o.manifest)
		p.Resources = append(p.Resources, slipway.ResourceStatus{Key: key, Exists: exists, Applied: exists && live == written.Result})
		switch {
		case !v.Seen.Etcd.Healthy && strings.HasPrefix(o.ref.Kind, "Endpoint"):
			// The member list is not known.
		case !exists:
			p.Add(apply(o, digest, "it is missing"))
		case written.Manifest != digest:
			p.Add(apply(o, digest, "its manifest has changed"))
		case written.Result != live:
			p.Add(apply(o, digest, "it was changed in the cluster"))
		}
	}

	options := v.Cluster.Options
	switch {
	case !v.Manages(nil, options.ControllerManager.ManagementState):
	case !kube.ControlPlaneReady:
		p.Add(wait("control-plane", "wait for the control plane", "kube-system has no default ServiceAccount", "kube-controller-manager", true))
	case kube.DNSReplicas == 0 && runsPods(v):
		p.Add(wait("cluster-dns", "wait for cluster DNS", cmp.Or(kube.DNSTrouble, "none of its pods is available"), "a pod of Deployment kube-system/cluster-dns", kube.DNSTrouble == ""))
	case kube.DNSRolling && v.Wanted.ImagesInUse.CoreDNS.ImagePullSpec != "" && runsPods(v):
		// An old pod goes on answering, and would hide an image that does not run.
		p.Add(wait("cluster-dns", "wait for cluster DNS to run from "+v.Wanted.ImagesInUse.CoreDNS.ImagePullSpec,
			cmp.Or(kube.DNSTrouble, "an old pod is left"), "the rollout of Deployment kube-system/cluster-dns", true))
	}
}

// runsPods reports whether Slipway provides all that a pod needs, so that cluster DNS is bound to come up.
func runsPods(v *plan.View) bool {
	o := v.Cluster.Options
	for _, component := range []slipway.ManagementState{
		o.Containerd.ManagementState, o.Kubelet.ManagementState, o.Proxy.ManagementState, o.Scheduler.ManagementState,
	} {
		if !v.Manages(nil, component) {
			return false
		}
	}
	return v.Cluster.PodNetwork != nil && !o.Proxy.Disable
}

func wait(id, summary, reason, waitsFor string, settling bool) plan.Operation {
	return plan.Operation{
		ID: "wait/" + id, Name: "wait-kubernetes", Summary: summary, Reason: reason, WaitsFor: waitsFor, Settling: settling, Phase: slipway.PhaseK8sMaintain,
	}
}

func wanted(v *plan.View) values {
	w := values{
		Corefile: dns.ClusterCorefile(v), DNSAddress: dns.ClusterAddress(v.Cluster).String(),
		DNSImage: runtime.CoreDNSImage(skew.CoreDNS(v)), DNSReplicas: min(len(v.Cluster.Nodes), 2), AddressType: "IPv4",
		DNSPullPolicy: corev1.PullNever,
	}
	if pulled := v.Wanted.ImagesInUse.CoreDNS; pulled.ImagePullSpec != "" {
		w.DNSImage, w.DNSPullPolicy, w.DNSImageIsPulled = pulled.ImagePullSpec, pulled.ImagePullPolicy, true
	}
	if dns.ClusterAddress(v.Cluster).Is6() {
		w.AddressType = "IPv6"
	}
	w.NodeNames = make([]string, len(v.Cluster.Nodes))
	for i, n := range v.Cluster.Nodes {
		w.NodeNames[i] = n.Name()
	}
	for _, m := range v.Seen.Etcd.Members {
		if n := v.Node(m.Address); n != nil && n.Rebooting && len(v.Seen.Etcd.Members) > 1 {
			w.WithdrawnEtcdAddresses = append(w.WithdrawnEtcdAddresses, m.Address)
		} else if !m.Learner {
			w.EtcdAddresses = append(w.EtcdAddresses, m.Address)
		}
	}
	return w
}

// render cannot fail on users' input, since every value is quoted.
func render(w values) []object {
	var text strings.Builder
	if err := builtIn.Execute(&text, w); err != nil {
		panic(fmt.Sprintf("resource: the built-in template is broken: %v", err))
	}
	var objects []object
	for document := range strings.SplitSeq(text.String(), "\n---\n") {
		objects = append(objects, parsed.Get(document, func() object { return parse(document) }))
	}
	return append(objects, nodePolicy(w.NodeNames))
}

var parsed parts.Memo[object]

func parse(document string) object {
	var header metav1.PartialObjectMetadata
	manifest, err := yaml.YAMLToJSON([]byte(document))
	if err = cmp.Or(err, json.Unmarshal(manifest, &header)); err != nil {
		panic(fmt.Sprintf("resource: a built-in manifest is broken: %v", err))
	}
	resource, _ := meta.UnsafeGuessKindToResource(header.GroupVersionKind()) // Right for every kind that we ship.
	return object{manifest: manifest, ref: observed.ObjectRef{
		Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Kind: header.Kind, Namespace: header.Namespace, Name: header.Name,
	}}
}

func apply(o object, digest, reason string) plan.Operation {
	return plan.Operation{
		ID: "resource/" + o.ref.Key(), Name: "resource-apply", Summary: "apply " + o.ref.Key(), Reason: reason, Phase: slipway.PhaseK8sMaintain,
		Steps: []plan.Step{{Name: "apply-resource", Run: func(ctx context.Context, w plan.World) error {
			result, err := w.Kube.Apply(ctx, o.ref, o.manifest)
			if err != nil {
				return err
			}
			return w.Store.Record(ctx, state.PutWritten(o.ref.Key(), state.Written{Manifest: digest, Result: result}))
		}}},
	}
}
