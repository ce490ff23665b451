package agent

import (
	"net"
	"net/netip"
	"slices"
)

// assignedAddresses lists the host's addresses with their prefix lengths, in the kernel's order.
func assignedAddresses() (prefixes []netip.Prefix) {
	assigned, _ := net.InterfaceAddrs() // What cannot be read stays unknown.
	for _, a := range assigned {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			prefixes = append(prefixes, prefix)
		}
	}
	return prefixes
}

// linkOf finds agentapi.Host.Link for a node's address.
func linkOf(address string, assigned []netip.Prefix) netip.Prefix {
	i := slices.IndexFunc(assigned, func(p netip.Prefix) bool { return p.Addr().String() == address })
	if i < 0 {
		return netip.Prefix{}
	}
	own := assigned[i]
	if own.Addr().Is6() {
		return own
	}
	// Linux talks to each of its IPv4 addresses in a network from the first that it got there.
	return assigned[slices.IndexFunc(assigned, func(p netip.Prefix) bool { return p.Masked() == own.Masked() })]
}
