package starter

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/hostlist"
)

type family string

const (
	ipv4 family = "IPv4"
	ipv6 family = "IPv6"
)

func familyOf(address netip.Addr) family {
	if address.Is6() {
		return ipv6
	}
	return ipv4
}

// chooseFamilies returns those of a subnet that the user gave, or else those that all hosts have. The primary one is first.
func chooseFamilies(r Request) (families []family, warnings []string, err error) {
	lacking := func(f family) int {
		return slices.IndexFunc(r.Hosts, func(h hostlist.Host) bool { return !addressIn(h, f).IsValid() })
	}
	for _, subnet := range slipway.ParseSubnets(slipway.CanonicalSubnets(cmp.Or(r.ServiceSubnet, r.PodSubnet))) {
		f := familyOf(subnet.Addr())
		if i := lacking(f); i >= 0 {
			return nil, nil, fmt.Errorf("%s: %s has no %s address, which the subnet %s needs; give subnets of the hosts' family", r.Hosts[i].Origin, r.Hosts[i].Addresses[0], f, subnet)
		}
		if !slices.Contains(families, f) {
			families = append(families, f)
		}
	}
	if families != nil {
		return families, nil, nil
	}
	for _, address := range r.Hosts[0].Addresses {
		if f := familyOf(address); lacking(f) < 0 {
			families = append(families, f)
		}
	}
	if families == nil {
		only4, only6 := r.Hosts[lacking(ipv6)], r.Hosts[lacking(ipv4)]
		return nil, nil, fmt.Errorf("%s (%s) is IPv4 and %s (%s) is IPv6; list all hosts in one family, or for dual-stack, list each in both with the same name after the address",
			only4.Addresses[0], only4.Origin, only6.Addresses[0], only6.Origin)
	}
	if slices.ContainsFunc(r.Hosts, func(h hostlist.Host) bool { return len(h.Addresses) > len(families) }) {
		single := r.Hosts[max(lacking(ipv4), lacking(ipv6))]
		warnings = append(warnings, fmt.Sprintf("the cluster is %s only, since %s (%s) has no address in the other family", families[0], single.Addresses[0], single.Origin))
	}
	return families, warnings, nil
}

// block is a private range, with the places in it where the search for each subnet begins.
type block struct {
	all            netip.Prefix
	services, pods netip.Addr
}

func newBlock(all, services, pods string) block {
	return block{netip.MustParsePrefix(all), netip.MustParseAddr(services), netip.MustParseAddr(pods)}
}

var (
	block10  = newBlock("10.0.0.0/8", "10.96.0.0", "10.244.0.0")
	block172 = newBlock("172.16.0.0/12", "172.23.0.0", "172.24.0.0") // clear of Docker's 172.17
	block100 = newBlock("100.64.0.0/10", "100.80.0.0", "100.64.0.0")
	blockFD  = newBlock("fd00::/16", "fd00:96::", "fd00:244::")
)

// blocksFor returns the blocks to try, best first. The hosts' netmask is unknown, so a block without a host is the safest.
func blocksFor(f family, hosts []netip.Prefix) []block {
	switch {
	case f == ipv6:
		return []block{blockFD}
	case slices.ContainsFunc(hosts, block10.all.Overlaps) && !slices.ContainsFunc(hosts, block172.all.Overlaps):
		return []block{block172, block10, block100}
	}
	return []block{block10, block172, block100}
}

// chooseSubnets returns the user's own, and picks the others clear of those and of the hosts.
func chooseSubnets(r Request, families []family) (services, pods string, err error) {
	var hosts []netip.Prefix
	for _, h := range r.Hosts {
		for _, address := range h.Addresses {
			// A subnet this near to a host is likely to be on its network.
			hosts = append(hosts, netip.PrefixFrom(address, map[family]int{ipv4: 16, ipv6: 48}[familyOf(address)]).Masked())
		}
	}
	taken := slices.Concat(hosts, slipway.ParseSubnets(slipway.CanonicalSubnets(r.ServiceSubnet+","+r.PodSubnet)))
	pick := func(flag string, size map[family]int, start func(block) netip.Addr) (string, error) {
		var list []string
		for _, f := range families {
			subnet, found := firstFree(blocksFor(f, hosts), start, size[f], taken)
			if !found {
				return "", fmt.Errorf("no private %s subnet of /%d is clear of the hosts; choose one with %s", f, size[f], flag)
			}
			list, taken = append(list, subnet.String()), append(taken, subnet)
		}
		return strings.Join(list, ","), nil
	}
	if pods = r.PodSubnet; pods == "" {
		// The range cannot change later, so it has a /24 for twice as many nodes. In IPv6, it has a /64 for 65,536.
		size := map[family]int{ipv4: min(16, 24-bits.Len(uint(2*len(r.Hosts)-1))), ipv6: 48}
		if pods, err = pick("--pod-subnet", size, func(b block) netip.Addr { return b.pods }); err != nil {
			return "", "", err
		}
	}
	if services = r.ServiceSubnet; services == "" {
		services, err = pick("--service-subnet", map[family]int{ipv4: 16, ipv6: 112}, func(b block) netip.Addr { return b.services })
	}
	return services, pods, err
}

func firstFree(blocks []block, start func(block) netip.Addr, size int, taken []netip.Prefix) (netip.Prefix, bool) {
	for _, b := range blocks {
		for subnet := range b.subnets(start(b), size) {
			if !slices.ContainsFunc(taken, subnet.Overlaps) {
				return subnet, true
			}
		}
	}
	return netip.Prefix{}, false
}

// subnets goes once round the block from start. Those of IPv6 differ in their first 32 bits.
func (b block) subnets(start netip.Addr, size int) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		if size <= b.all.Bits() {
			return // It would leave no room for the other subnet.
		}
		raw := start.AsSlice()
		first, step, inside := binary.BigEndian.Uint32(raw), uint32(1)<<(32-min(size, 32)), ^uint32(0)>>b.all.Bits()
		for offset := uint32(0); offset <= inside; offset += step {
			binary.BigEndian.PutUint32(raw, first&^inside|(first+offset)&inside)
			address, _ := netip.AddrFromSlice(raw)
			if !yield(netip.PrefixFrom(address, size).Masked()) {
				return
			}
		}
	}
}
