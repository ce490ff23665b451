package smoke

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slipway-k8s/slipway/internal/smoke/probe"
)

const (
	// maxBackends is small, since every node is sent every endpoint.
	maxBackends  = 3
	backendLabel = "backend"
	servicePort  = 80
)

// checkService has each pod look up one Service and fetch from it.
func (r *run) checkService(ctx context.Context) error {
	clients := slices.DeleteFunc(r.passing(Exec), func(n *node) bool { return !n.passed(Pod) })
	if len(clients) == 0 {
		return nil
	}
	r.Progress("checking a Service and DNS")
	// A backend that cannot be reached would fail the nodes that happen to pick it.
	sound := slices.DeleteFunc(slices.Clone(clients), func(n *node) bool { return n.Of(Network).Status == Failed })
	var servers []string
	for _, n := range spread(sound, maxBackends) {
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, backendLabel)
		if _, err := r.pods().Patch(ctx, n.pod, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return fmt.Errorf("label the pod on %s: %w", n.name, err)
		}
		servers = append(servers, r.serverName(n))
	}
	addresses, err := r.createService(ctx)
	if err != nil {
		return fmt.Errorf("create a Service: %w", err)
	}
	probes := []probe.Probe{{Lookup: fmt.Sprintf("%s.%s.svc.%s.", objectName, r.report.Namespace, strings.TrimSuffix(r.Cluster.ClusterDomain(), ".")), Addresses: addresses}}
	for _, address := range addresses {
		probes = append(probes, probe.Probe{Fetch: netip.AddrPortFrom(address, servicePort), Servers: servers})
	}
	each(ctx, clients, func(_ int, n *node) { r.useService(ctx, n, probes) })
	return nil
}

func (r *run) createService(ctx context.Context) (addresses []netip.Addr, err error) {
	created, err := r.api.CoreV1().Services(r.report.Namespace).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: objectName},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{backendLabel: "true"}, IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
			Ports: []corev1.ServicePort{{Port: servicePort, TargetPort: intstr.FromInt32(probe.Port)}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	for _, text := range created.Spec.ClusterIPs {
		address, err := netip.ParseAddr(text)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	if len(addresses) == 0 {
		return nil, errors.New("it was given no address")
	}
	return addresses, nil
}

// useService takes the look-up, and then a fetch for each family.
func (r *run) useService(ctx context.Context, n *node, probes []probe.Probe) {
	cutOff := n.Of(Network).Status == Failed
	if cutOff {
		n.skip(Service, "it needs the pod network")
		probes = probes[:1]
	}
	results, ran := r.probeFrom(ctx, n, probes)
	if !ran {
		return
	}
	lookup, fetches := results[0], results[1:]
	if i := slices.IndexFunc(fetches, func(r probe.Result) bool { return !r.Passed }); i >= 0 {
		n.fail(Service, "the pod does not reach a Service: "+fetches[i].Error, r.serviceRemedy())
	} else if !cutOff {
		n.pass(Service)
	}
	if lookup.Passed {
		n.pass(DNS)
	} else {
		n.fail(DNS, "the pod cannot resolve a Service: "+lookup.Error, dnsRemedy(n))
	}
}
