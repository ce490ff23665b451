package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/lab/host"
)

// Role is what a host is for in the lab's cluster.yml.
type Role string

// The roles. A spare is left out of cluster.yml.
const (
	ControlPlane Role = "control-plane"
	Worker       Role = "worker"
	Spare        Role = "spare"
)

// Host is one machine of a lab.
type Host struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Role    Role   `json:"role"`
	// SecondaryAddress is the IPv6 address of a host that has both.
	SecondaryAddress string `json:"secondary_address,omitempty"`
}

// IPFamily says which addresses the hosts and the cluster have.
type IPFamily string

// The families. With DualStack, IPv4 is the primary one.
const (
	IPv4      IPFamily = "ipv4"
	IPv6      IPFamily = "ipv6"
	DualStack IPFamily = "dual"
)

const maxSubnets = 8

// planHosts names the hosts and deals them out over the subnets 172.30.1.0/24, 172.30.2.0/24 and so on,
// or fd00:172:30:1::/64, fd00:172:30:2::/64 and so on.
func planHosts(o Options) ([]Host, error) {
	kinds := []struct {
		role                     Role
		flag, prefix             string
		count, least, most, base int
	}{
		{ControlPlane, "control-planes", "cp", o.ControlPlanes, 1, 9, 10},
		{Worker, "workers", "w", o.Workers, 0, 99, 100},
		{Spare, "spare", "s", o.Spare, 0, 50, 200},
	}
	var errs []error
	for _, kind := range kinds {
		if kind.count < kind.least || kind.count > kind.most {
			errs = append(errs, fmt.Errorf("--%s is %d: choose from %d to %d", kind.flag, kind.count, kind.least, kind.most))
		}
	}
	if o.Subnets < 1 || o.Subnets > maxSubnets {
		errs = append(errs, fmt.Errorf("--subnets is %d: choose from 1 to %d", o.Subnets, maxSubnets))
	}
	if !slices.Contains([]IPFamily{"", IPv4, IPv6, DualStack}, o.IPFamily) {
		errs = append(errs, fmt.Errorf("--ip-family is %q: choose %s, %s or %s", o.IPFamily, IPv4, IPv6, DualStack))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	var hosts []Host
	for _, kind := range kinds {
		for n := 1; n <= kind.count; n++ {
			subnet, number := 1+len(hosts)%o.Subnets, kind.base+n
			h := Host{Name: fmt.Sprint(kind.prefix, n), Address: fmt.Sprintf("172.30.%d.%d", subnet, number), Role: kind.role}
			switch address6 := fmt.Sprintf("fd00:172:30:%d::%d", subnet, number); o.IPFamily {
			case IPv6:
				h.Address = address6
			case DualStack:
				h.SecondaryAddress = address6
			}
			hosts = append(hosts, h)
		}
	}
	return hosts, nil
}

// prefixes returns the host's addresses with their networks' lengths, the primary first.
func (h Host) prefixes() []netip.Prefix {
	var prefixes []netip.Prefix
	for _, text := range []string{h.Address, h.SecondaryAddress} {
		if address, err := netip.ParseAddr(text); err == nil && address.Is4() {
			prefixes = append(prefixes, netip.PrefixFrom(address, 24))
		} else if err == nil {
			prefixes = append(prefixes, netip.PrefixFrom(address, 64))
		}
	}
	return prefixes
}

// Gateway returns the address at which the host reaches programs on the lab's network.
func (h Host) Gateway() netip.Addr { return host.Gateway(h.prefixes()[0]) }

func (h Host) bridge() string { return fmt.Sprint("subnet", subnetNumber(h.Gateway())) }

func subnetNumber(address netip.Addr) byte {
	if address.Is4() {
		return address.As4()[2]
	}
	return address.As16()[7]
}

// hardwareAddress is fixed by the IP address, so that neighbours' ARP entries outlast a reboot.
func hardwareAddress(address netip.Addr) net.HardwareAddr {
	raw := address.AsSlice()
	return append(net.HardwareAddr{0x02, 0x00, 0x00, subnetNumber(address)}, raw[len(raw)-2:]...)
}

// perFamily picks the value for each of the hosts' families, as cluster.yml lists them.
func (l *Lab) perFamily(ipv4, ipv6 string) string {
	var values []string
	for _, prefix := range l.Hosts[0].prefixes() {
		if prefix.Addr().Is4() {
			values = append(values, ipv4)
		} else {
			values = append(values, ipv6)
		}
	}
	return strings.Join(values, ",")
}
