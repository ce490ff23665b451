package podnet

import (
	"net/netip"
	"strings"
	"testing"
)

func node(address, subnet string) Node {
	return Node{Address: netip.MustParseAddr(address), Subnet: netip.MustParsePrefix(subnet)}
}

func configOf(self Node, nodes ...Node) Config {
	pods := "10.64.0.0/10"
	if self.Address.Is6() {
		pods = "fd00:64::/48"
	}
	return Config{Address: self.Address, Subnet: netip.MustParsePrefix(pods), Nodes: nodes}
}

func paired(primary, secondary Config) Config {
	primary.Secondary = &secondary
	return primary
}

func TestSetSelfFindsBothAddresses(t *testing.T) {
	first, second := node("2001:db8::1", "fd00:64::/64"), node("2001:db8::2", "fd00:64:0:1::/64")
	self, other := node("192.0.2.1", "10.64.1.0/24"), node("192.0.2.2", "10.64.2.0/24")
	first.Primary, second.Primary = other.Address, self.Address
	config := paired(configOf(other, self, other), configOf(first, first, second))
	config.SetSelf(self.Address)
	if err := config.Validate(); err != nil || config.self() != self || config.Secondary.self() != second {
		t.Errorf("the node is %s and %s: %v", config.Address, config.Secondary.Address, err)
	}
}

func TestValidate(t *testing.T) {
	self := node("192.0.2.1", "10.64.1.0/24")
	for want, config := range map[string]Config{
		"is not a network":    {},
		"not among nodes":     configOf(self),
		"listed twice":        configOf(self, self, node("192.0.2.1", "10.64.2.0/24")),
		"of the same family":  configOf(self, self, node("2001:db8::1", "10.64.2.0/24")),
		"lies in the pod":     configOf(self, self, node("10.64.9.9", "10.64.2.0/24")),
		"10.0.0.0/24 is not":  configOf(self, self, node("192.0.2.2", "10.0.0.0/24")),
		"10.64.2.1/24 is not": configOf(self, self, node("192.0.2.2", "10.64.2.1/24")),
		"can be paired":       paired(configOf(self, self), configOf(self, self)),
		"secondary: address:": paired(configOf(self, self), configOf(node("2001:db8::1", "fd00:64::/64"))),
		"overlap":             configOf(self, self, node("192.0.2.2", "10.64.0.0/16")),
	} {
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
