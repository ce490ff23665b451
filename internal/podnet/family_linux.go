package podnet

import (
	"net/netip"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

// family holds what differs between IPv4 and IPv6.
type family struct {
	number int
	tunnel string
	// overhead is the outer IP, UDP and VXLAN headers, and the inner Ethernet header.
	overhead, leastMTU int

	table                           nftables.TableFamily
	sourceOffset, destinationOffset uint32 // in the IP header
	multicast                       netip.Prefix
}

var (
	ipv4 = family{
		number: unix.AF_INET, tunnel: TunnelName, overhead: 50, leastMTU: 68,
		table: nftables.TableFamilyIPv4, sourceOffset: 12, destinationOffset: 16, multicast: netip.MustParsePrefix("224.0.0.0/4"),
	}
	ipv6 = family{
		number: unix.AF_INET6, tunnel: Tunnel6Name, overhead: 70, leastMTU: 1280,
		table: nftables.TableFamilyIPv6, sourceOffset: 8, destinationOffset: 24, multicast: netip.MustParsePrefix("ff00::/8"),
	}
	families = []family{ipv4, ipv6}
)

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return ipv4
	}
	return ipv6
}
