// Package podnet keeps one node's share of the built-in pod network: routes to
// the other nodes' pods, masquerading, and the CNI configuration.
//
// Everything follows from the Config alone, so nodes exchange nothing. A pass
// writes only what differs, and never touches a route, device or table that it
// did not make. IPv4 and IPv6 are carried apart, each between the nodes'
// addresses of its own family.
package podnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// Names of what the package makes on a node.
const (
	BridgeName   = "cke0"
	TunnelName   = "cke-vxlan"
	Tunnel6Name  = "cke-vxlan6"
	TableName    = "slipway"
	ConflistPath = "/etc/cni/net.d/10-slipway.conflist"
	// TunnelPort is the UDP port of VXLAN.
	TunnelPort = 4789
)

// Config is the content of the file given to "cke-node network --config".
type Config struct {
	// Address is this node's. A file that all nodes share leaves it to SetSelf.
	Address netip.Addr `json:"address,omitzero"`
	// Subnet holds all pods.
	Subnet netip.Prefix `json:"subnet"`
	// Nodes lists every node, this one included.
	Nodes []Node `json:"nodes"`
	// Secondary is the same for the other family, in a dual-stack cluster.
	Secondary *Config `json:"secondary,omitempty"`
}

// Node says where a node is and which pod addresses it owns.
type Node struct {
	Address netip.Addr   `json:"address"`
	Subnet  netip.Prefix `json:"subnet"`
	// Primary is, in the Secondary list, the node's address in the other.
	Primary netip.Addr `json:"primary,omitzero"`
}

// SetSelf makes c the configuration of the node with that address in the primary family.
func (c *Config) SetSelf(address netip.Addr) {
	if c.Address = address; c.Secondary == nil {
		return
	}
	if i := slices.IndexFunc(c.Secondary.Nodes, func(n Node) bool { return n.Primary == address }); i >= 0 {
		c.Secondary.Address = c.Secondary.Nodes[i].Address
	}
}

// Validate reports every problem in c.
func (c Config) Validate() error {
	err := c.validateFamily()
	if c.Secondary == nil {
		return err
	}
	if c.Secondary.Secondary != nil || c.Secondary.Subnet.Addr().Is4() == c.Subnet.Addr().Is4() {
		return errors.Join(err, errors.New("secondary: only one IPv4 and one IPv6 network can be paired"))
	}
	if secondary := c.Secondary.validateFamily(); secondary != nil {
		return errors.Join(err, fmt.Errorf("secondary: %w", secondary))
	}
	return err
}

func (c Config) validateFamily() error {
	if !isNetwork(c.Subnet) {
		return fmt.Errorf("subnet: %s is not a network of four addresses or more", c.Subnet)
	}
	var errs []error
	var subnets []netip.Prefix
	seen := make(map[netip.Addr]bool, len(c.Nodes))
	for i, n := range c.Nodes {
		switch {
		case n.Address.BitLen() != c.Subnet.Addr().BitLen() || n.Address.Is4In6() || n.Address.Zone() != "":
			errs = append(errs, fmt.Errorf("nodes[%d].address: %s is not an address of the same family as %s", i, n.Address, c.Subnet))
		case seen[n.Address]:
			errs = append(errs, fmt.Errorf("nodes[%d].address: %s is listed twice", i, n.Address))
		case c.Subnet.Contains(n.Address):
			errs = append(errs, fmt.Errorf("nodes[%d].address: %s lies in the pod subnet %s", i, n.Address, c.Subnet))
		}
		seen[n.Address] = true
		if !isNetwork(n.Subnet) || n.Subnet.Bits() < c.Subnet.Bits() || !c.Subnet.Contains(n.Subnet.Addr()) {
			errs = append(errs, fmt.Errorf("nodes[%d].subnet: %s is not a network of four addresses or more within %s", i, n.Subnet, c.Subnet))
			continue
		}
		subnets = append(subnets, n.Subnet)
	}
	slices.SortFunc(subnets, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	for i := 1; i < len(subnets); i++ {
		if subnets[i-1].Overlaps(subnets[i]) {
			errs = append(errs, fmt.Errorf("nodes: subnets %s and %s overlap", subnets[i-1], subnets[i]))
		}
	}
	if !seen[c.Address] {
		errs = append(errs, fmt.Errorf("address: %s is not among nodes", c.Address))
	}
	return errors.Join(errs...)
}

func isNetwork(p netip.Prefix) bool {
	return p.IsValid() && !p.Addr().Is4In6() && p == p.Masked() && p.Bits() <= p.Addr().BitLen()-2
}

// stacks returns a Config for each family, the primary first.
func (c Config) stacks() []Config {
	if c.Secondary == nil {
		return []Config{c}
	}
	return []Config{c, *c.Secondary}
}

// self returns this node's entry in a valid Config.
func (c Config) self() Node {
	return c.Nodes[slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Address == c.Address })]
}
