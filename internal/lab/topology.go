package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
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
}

const maxSubnets = 8

// planHosts names the hosts and deals them out over the subnets 172.30.1.0/24, 172.30.2.0/24 and so on.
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
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	var hosts []Host
	for _, kind := range kinds {
		for n := 1; n <= kind.count; n++ {
			address := fmt.Sprintf("172.30.%d.%d", 1+len(hosts)%o.Subnets, kind.base+n)
			hosts = append(hosts, Host{fmt.Sprint(kind.prefix, n), address, kind.role})
		}
	}
	return hosts, nil
}

func (h Host) prefix() netip.Prefix { return netip.PrefixFrom(netip.MustParseAddr(h.Address), 24) }

// Gateway returns the address at which the host reaches programs on the lab's network.
func (h Host) Gateway() netip.Addr { return h.prefix().Masked().Addr().Next() }

func (h Host) bridge() string { return fmt.Sprint("subnet", h.Gateway().As4()[2]) }

// hardwareAddress is fixed by the IP address, so that neighbours' ARP entries outlast a reboot.
func hardwareAddress(address netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x00}, address.AsSlice()...)
}
