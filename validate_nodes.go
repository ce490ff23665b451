package slipway

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
)

// nodeAddress holds the addresses of one node. Those that are missing or invalid are zero.
type nodeAddress struct{ primary, secondary netip.Addr }

// nodes returns the addresses of each node.
func (v *validator) nodes(nodes []Node, userOptional bool) []nodeAddress {
	if !slices.ContainsFunc(nodes, func(n Node) bool { return n.ControlPlane }) {
		v.fail("nodes", "needs at least one control plane; set control_plane: true on a node")
	}
	addresses := make([]nodeAddress, len(nodes))
	// Commands take either an address or a name, so the two share one space.
	seen, named := firstUses{}, map[string]string{}
	for i, n := range nodes {
		at := item("nodes", i)
		addresses[i].primary = v.ownAddress(at+".address", n.Address, seen)
		if n.SecondaryAddress != "" {
			addresses[i].secondary = v.ownAddress(at+".secondary_address", n.SecondaryAddress, seen)
		}
		if n.Hostname == "" && addresses[i].primary.Is6() && seen[n.Address] == at+".address" {
			v.unique(at+".address", n.Name(), seen)
		}
		if n.Hostname != "" && (n.Hostname != n.Address || addresses[i].primary.Is6()) {
			v.dnsName(at+".hostname", n.Hostname)
			name := strings.ToLower(n.Hostname)
			if first, taken := named[name]; taken {
				v.fail(at+".hostname", "%q is already used by %s: %s and %s each need a name of their own", name, seen[name], first, n.Address)
			} else {
				named[name] = n.Address
				v.unique(at+".hostname", name, seen)
			}
		}
		v.nodeSettings(at, n, userOptional)
	}
	return addresses
}

// ownAddress checks an address of a node. It is a key in the store, so it has only one spelling.
func (v *validator) ownAddress(at, text string, seen firstUses) netip.Addr {
	addr := v.hostAddress(at, text)
	switch {
	case !addr.IsValid():
	case addr.String() != text:
		v.fail(at, "write %q as %s", text, addr)
	default:
		v.unique(at, text, seen)
	}
	return addr
}

func (v *validator) nodeSettings(at string, n Node, userOptional bool) {
	if n.User != "" || !userOptional {
		v.loginName(at+".user", n.User)
	}
	v.sshHost(at+".ssh", n.SSH)
	v.annotations(at+".annotations", n.Annotations)
	v.labels(at+".labels", n.Labels)
	v.taints(at+".taints", n.Taints)
	v.managementState(at+".management_state", n.ManagementState)
}

func (v *validator) labelKey(at, key string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		v.fail(at, "%q is not a valid key: after an optional prefix such as example.com/, use at most 63 letters, "+
			"digits, '-', '_' and '.', with a letter or digit at both ends", key)
	}
}

func (v *validator) labelValue(at, value string) {
	if len(validation.IsValidLabelValue(value)) > 0 {
		v.fail(at, "%q is not a valid value: use at most 63 letters, digits, '-', '_' and '.', "+
			"with a letter or digit at both ends", value)
	}
}

func (v *validator) labels(at string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		v.labelKey(entry(at, key), key)
		v.labelValue(entry(at, key), labels[key])
	}
}

func (v *validator) annotations(at string, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		// Unlike a label's, the prefix of an annotation may be in any case.
		v.labelKey(entry(at, key), strings.ToLower(key))
	}
	if err := apivalidation.ValidateAnnotationsSize(annotations); err != nil {
		v.fail(at, "%v", err)
	}
}

func (v *validator) taints(at string, taints []corev1.Taint) {
	seen := firstUses{}
	for i, t := range taints {
		at := item(at, i)
		v.labelKey(at+".key", t.Key)
		v.labelValue(at+".value", t.Value)
		if t.Effect == "" {
			v.fail(at+".effect", "is required: NoSchedule, PreferNoSchedule or NoExecute")
		}
		v.oneOf(at+".effect", string(t.Effect), "NoSchedule", "PreferNoSchedule", "NoExecute")
		v.unique(at, t.Key+":"+string(t.Effect), seen)
	}
}
