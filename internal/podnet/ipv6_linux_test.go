package podnet

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

var (
	nodeA6 = node("2001:db8:1::11", "fd00:64:0:1::/64")
	nodeB6 = node("2001:db8:1::12", "fd00:64:0:2::/64")
	nodeC6 = node("2001:db8:2::13", "fd00:64:0:3::/64")
)

// newRouter6 also joins 2001:db8:1::/64 and 2001:db8:2::/64.
func newRouter6(t *testing.T) *machine {
	router := newRouter(t)
	testkit.Must(t, router.do(func() error { return writeSetting("all/forwarding", "1") }))
	router.up("near", "2001:db8:1::1/64")
	router.up("far", "2001:db8:2::1/64")
	return router
}

func (m *machine) addNode6(bridge string, n Node, mtu int) *machine {
	return m.attach(bridge, netip.PrefixFrom(n.Address, 64), mtu)
}

func TestIPv6Traffic(t *testing.T) {
	router := newRouter6(t)
	a, b, c := router.addNode6("near", nodeA6, 1500), router.addNode6("near", nodeB6, 1500), router.addNode6("far", nodeC6, 1500)
	// Sites often route all their unique local addresses.
	testkit.Must(t, a.RouteAdd(&netlink.Route{Dst: toIPNet(netip.MustParsePrefix("fd00::/8")), Gw: netip.MustParseAddr("2001:db8:1::1").AsSlice()}))
	a.converge(configOf(nodeA6, nodeA6, nodeB6, nodeC6))
	b.converge(configOf(nodeB6, nodeA6, nodeB6, nodeC6))
	c.converge(configOf(nodeC6, nodeA6, nodeB6, nodeC6))
	podA, _, podC := a.addPodWithMTU(1430), b.addPodWithMTU(1430), c.addPodWithMTU(1430)
	router.serve()
	if got := a.routes()["fd00:64:0:2::/64"].LinkIndex; got != a.link("eth0").Attrs().Index {
		t.Errorf("the route to a neighbour uses link %d", got)
	}
	a.addService("fd00:96::3", "fd00:64:0:3::2")
	podA.reaches("fd00:64:0:2::2", "fd00:64:0:1::2")
	a.reaches("fd00:64:0:2::2", "2001:db8:1::11")

	for _, damage := range []func() error{
		func() error { return nil },
		func() error { return netlink.LinkDel(a.link(Tunnel6Name)) },
		func() error { return netlink.LinkSetDown(a.link(Tunnel6Name)) },
		func() error { return netlink.LinkSetMTU(a.link(Tunnel6Name), 600) },
		func() error { return writeSetting("all/forwarding", "0") },
		ipv6.removeMasquerade,
	} {
		testkit.Must(t, a.do(damage))
		a.converge(configOf(nodeA6, nodeA6, nodeB6, nodeC6))
		podC.reaches("fd00:64:0:1::2", "fd00:64:0:3::2")
		podA.reaches("2001:db8:1::1", "2001:db8:1::11")
		a.reaches("fd00:64:0:3::2", "fd00:64:0:1::")
		a.reaches("fd00:96::3", "fd00:64:0:1::")
	}
}

func TestDualStack(t *testing.T) {
	router := newRouter6(t)
	a, c := router.addNode("near", nodeA), router.addNode("far", nodeC)
	a.join(netip.PrefixFrom(nodeA6.Address, 64))
	c.join(netip.PrefixFrom(nodeC6.Address, 64))
	a.converge(paired(configOf(nodeA, nodeA, nodeC), configOf(nodeA6, nodeA6, nodeC6)))
	c.converge(paired(configOf(nodeC6, nodeA6, nodeC6), configOf(nodeC, nodeA, nodeC)))
	pod, _ := a.addPodWithMTU(1430), c.addPodWithMTU(1430)
	pod.reaches("10.64.3.2", "10.64.1.2")
	pod.reaches("fd00:64:0:3::2", "fd00:64:0:1::2")

	// A family that is dropped leaves nothing, and neither does Remove.
	a.converge(configOf(nodeA, nodeA, nodeC))
	testkit.Must(t, c.do(Network{Root: c.root, Log: slog.New(slog.DiscardHandler)}.Remove))
	for m, wanted := range map[*machine]int{a: 1, c: 0} {
		var tables []*nftables.Table
		testkit.Must(t, m.do(func() (err error) { tables, err = new(nftables.Conn).ListTables(); return err }))
		routes, err := m.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: routeProtocol}, netlink.RT_FILTER_PROTOCOL)
		testkit.Must(t, err)
		if _, err := m.LinkByName(Tunnel6Name); err == nil || len(tables) != wanted || len(routes) != wanted {
			t.Errorf("want %d of each, and no tunnel: tables %v, routes %v, tunnel %v", wanted, tables, routes, err)
		}
	}
}

func TestIPv6NeedsItsLeastMTU(t *testing.T) {
	a := newRouter6(t).addNode6("near", nodeA6, 1300)
	if _, err := a.apply(configOf(nodeA6, nodeA6)); err == nil || !strings.Contains(err.Error(), "MTU of 1230, and need 1280") {
		t.Errorf("got %v, want the MTU", err)
	}
}

// advertise offers m as the default router on a bridge, for half an hour.
func (m *machine) advertise(bridge string) error {
	to := &unix.SockaddrInet6{Addr: netip.IPv6LinkLocalAllNodes().As16(), ZoneId: uint32(m.link(bridge).Attrs().Index)}
	return m.do(func() error {
		socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_ICMPV6)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(socket) }()
		if err := unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, 255); err != nil {
			return err
		}
		return unix.Sendto(socket, []byte{0: 134, 6: 0x07, 7: 0x08, 15: 0}, 0, to)
	})
}

func TestForwardingKeepsAnAdvertisedRoute(t *testing.T) {
	router := newRouter6(t)
	a := router.addNode("near", nodeA)
	a.up("eth0", "2001:db8:1::11/64")
	a.addBridge("deaf", "2001:db8:3::1/64")
	a.addBridge(BridgeName, "fd00:64:0:1::1/64")
	testkit.Must(t, a.do(func() error { return writeSetting("deaf/accept_ra", "0") }))
	for deadline := time.Now().Add(20 * time.Second); a.routes()["::/0"].Protocol != unix.RTPROT_RA; time.Sleep(10 * time.Millisecond) {
		if err := router.advertise("near"); time.Now().After(deadline) {
			t.Fatalf("no default route was learnt: %v", err)
		}
	}
	a.converge(configOf(nodeA6, nodeA6))
	if a.routes()["::/0"].Protocol != unix.RTPROT_RA {
		t.Error("the default route is gone")
	}
	for name, want := range map[string]string{"all/forwarding": "1", "eth0/accept_ra": "2", "deaf/accept_ra": "0", BridgeName + "/accept_ra": "1"} {
		var got string
		testkit.Must(t, a.do(func() (err error) { got, err = readSetting(name); return err }))
		if got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}
