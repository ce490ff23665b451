package noproxy

import (
	"net/netip"
	"slices"
	"testing"
)

func TestFewRangesCoverAScatteredFleet(t *testing.T) {
	var addresses []netip.Addr
	for i := range 2500 {
		high, low := byte(i>>8), byte(i)
		addresses = append(addresses, netip.AddrFrom4([4]byte{10, high, low, 1}), netip.AddrFrom16([16]byte{0xfd, 6: high, 7: low, 15: 1}))
	}
	ranges := covering(addresses)
	if len(ranges) > mostBlocks {
		t.Fatalf("there are %d ranges", len(ranges))
	}
	covered := func(address netip.Addr) bool {
		return slices.ContainsFunc(ranges, func(r string) bool { return netip.MustParsePrefix(r).Contains(address) })
	}
	for _, address := range addresses {
		if !covered(address) {
			t.Fatalf("%s is outside %v", address, ranges)
		}
	}
	if covered(netip.MustParseAddr("10.128.0.1")) {
		t.Fatalf("%v are wider than they need be", ranges)
	}
}
