package slipway

// RoleLabel names, on a pattern of a sabakan template, the role of the machines that it admits.
const RoleLabel = "cke.cybozu.com/role"

// ValidateTemplate is Validate for a sabakan template: a cluster whose nodes are patterns
// without an address, one for control planes and one for each role of worker.
func (c *Cluster) ValidateTemplate() error {
	var v validator
	return v.cluster(c, func() []nodeAddress {
		v.patterns(c.Nodes, len(c.ControlPlanes()))
		if c.HasIPv6() {
			v.fail("service_subnet", "must be one IPv4 subnet in a template, since sabakan supplies only IPv4 addresses")
		}
		return nil
	})
}

func (v *validator) patterns(nodes []Node, planes int) {
	workers := len(nodes) - planes
	if planes != 1 {
		v.fail("nodes", "a template needs exactly one node with control_plane: true, not %d", planes)
	}
	if workers == 0 {
		v.fail("nodes", "a template needs at least one node that is a worker")
	}
	roles := firstUses{}
	for i, n := range nodes {
		at := item("nodes", i)
		if n.Address != "" {
			v.fail(at+".address", "must be left out of a template, since sabakan supplies it")
		}
		if n.SecondaryAddress != "" {
			v.fail(at+".secondary_address", "must be left out of a template, since sabakan supplies only IPv4 addresses")
		}
		switch role := n.Labels[RoleLabel]; {
		case n.ControlPlane || workers == 1:
		case role == "":
			v.fail(at, "needs the label %s, since the template has several workers", RoleLabel)
		default:
			v.unique(entry(at+".labels", RoleLabel), role, roles)
		}
		v.nodeSettings(at, n, false)
		if n.SSH.Host != "" {
			v.fail(at+".ssh.host", "cannot be set in a template, as it would send every machine's login to one host")
		}
	}
}
