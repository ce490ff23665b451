package podnet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

var (
	nodeA = node("192.0.2.11", "10.64.1.0/24")
	nodeB = node("192.0.2.12", "10.64.2.0/24")
	nodeC = node("198.51.100.13", "10.64.3.0/24")
)

func (m *machine) addNode(bridge string, n Node) *machine {
	return m.attach(bridge, netip.PrefixFrom(n.Address, 24), 1500)
}

// addPod does what the CNI plugins would, going by the conflist.
func (m *machine) addPod() *machine { return m.addPodWithMTU(1450) }

func (m *machine) addPodWithMTU(mtu int) *machine {
	data, err := os.ReadFile(m.root + ConflistPath)
	testkit.Must(m.t, err)
	var conflist struct {
		Plugins []struct {
			Bridge string
			MTU    int
			IPAM   struct {
				Ranges [][]struct{ Subnet netip.Prefix }
			}
		}
	}
	testkit.Must(m.t, json.Unmarshal(data, &conflist))
	plugin := conflist.Plugins[0]
	if plugin.MTU != mtu {
		m.t.Errorf("the MTU is %d, want %d", plugin.MTU, mtu)
	}
	subnet := plugin.IPAM.Ranges[0][0].Subnet
	gateway := subnet.Addr().Next()
	m.addBridge(plugin.Bridge, netip.PrefixFrom(gateway, subnet.Bits()).String())
	pod := m.attach(plugin.Bridge, netip.PrefixFrom(gateway.Next(), subnet.Bits()), plugin.MTU)
	for _, other := range plugin.IPAM.Ranges[1:] {
		gateway, bits := other[0].Subnet.Addr().Next(), other[0].Subnet.Bits()
		m.up(plugin.Bridge, netip.PrefixFrom(gateway, bits).String())
		pod.join(netip.PrefixFrom(gateway.Next(), bits))
	}
	pod.serve()
	return pod
}

// addService translates the host's own traffic as kube-proxy does, but does not masquerade.
func (m *machine) addService(address, endpoint string) {
	conn, service := new(nftables.Conn), netip.MustParseAddr(address)
	f := familyOf(service)
	table := conn.AddTable(&nftables.Table{Family: f.table, Name: "services"})
	chain := conn.AddChain(&nftables.Chain{Table: table, Name: "output", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: append(
		matchAddress(f.destinationOffset, expr.CmpOpEq, netip.PrefixFrom(service, service.BitLen())),
		&expr.Immediate{Register: 1, Data: netip.MustParseAddr(endpoint).AsSlice()},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(f.table), RegAddrMin: 1})})
	testkit.Must(m.t, m.do(conn.Flush))
}

func TestTraffic(t *testing.T) {
	router := newRouter(t)
	a, b, c := router.addNode("near", nodeA), router.addNode("near", nodeB), router.addNode("far", nodeC)
	a.converge(configOf(nodeA, nodeA, nodeB, nodeC))
	b.converge(configOf(nodeB, nodeA, nodeB, nodeC))
	c.converge(configOf(nodeC, nodeA, nodeB, nodeC))
	podA, podB, podC := a.addPod(), b.addPod(), c.addPod()
	router.serve()
	c.serve()
	if got := a.routes()["10.64.2.0/24"].LinkIndex; got != a.link("eth0").Attrs().Index {
		t.Errorf("the route to a neighbour uses link %d", got)
	}

	// Pods see each other's own addresses, on one link and across the router.
	podA.reaches("10.64.2.2", "10.64.1.2")
	podB.reaches("10.64.1.2", "10.64.2.2")
	podA.reaches("10.64.3.2", "10.64.1.2")
	podC.reaches("10.64.2.2", "10.64.3.2")
	// Hosts reach pods, directly and through a Service.
	a.reaches("10.64.1.2", "10.64.1.1")
	a.reaches("10.64.2.2", "192.0.2.11")
	a.reaches("10.64.3.2", "10.64.1.0")
	a.addService("203.0.113.2", "10.64.2.2")
	a.addService("203.0.113.3", "10.64.3.2")
	a.reaches("203.0.113.2", "192.0.2.11")
	a.reaches("203.0.113.3", "10.64.1.0")
	// What leaves the pod subnet bears the node's address.
	podA.reaches("192.0.2.1", "192.0.2.11")
	podA.reaches("198.51.100.13", "192.0.2.11")

	// Damage is mended.
	for _, damage := range []func() error{
		func() error { return netlink.LinkDel(a.link(TunnelName)) },
		func() error { return netlink.LinkSetDown(a.link(TunnelName)) },
		func() error { return netlink.LinkSetMTU(a.link(TunnelName), 600) },
		func() error { return netlink.LinkSetHardwareAddr(a.link(TunnelName), nodeB.tunnelMAC()) },
		func() error { conn := new(nftables.Conn); conn.FlushTable(ipv4.natChain().Table); return conn.Flush() },
		ipv4.removeMasquerade,
	} {
		testkit.Must(t, a.do(damage))
		a.converge(configOf(nodeA, nodeA, nodeB, nodeC))
		podC.reaches("10.64.1.2", "10.64.3.2")
		podA.reaches("192.0.2.1", "192.0.2.11")
		if mtu := a.link(TunnelName).Attrs().MTU; mtu != 1450 {
			t.Errorf("the tunnel's MTU is %d", mtu)
		}
	}

	// Another machine takes over C's subnet.
	nodeD := node("198.51.100.14", "10.64.3.0/24")
	d := router.addNode("far", nodeD)
	a.converge(configOf(nodeA, nodeA, nodeD))
	d.converge(configOf(nodeD, nodeA, nodeD))
	d.addPod().reaches("10.64.1.2", "10.64.3.2")
	if fdb, err := a.NeighList(a.link(TunnelName).Attrs().Index, unix.AF_BRIDGE); err != nil || len(fdb) != 1 {
		t.Errorf("forwarding entries: %v, %v", fdb, err)
	}
	if _, ok := a.routes()["10.64.2.0/24"]; ok {
		t.Error("the route to a node that left is still there")
	}
}

func TestOthersRoutesAreLeftAlone(t *testing.T) {
	a := newRouter(t).addNode("near", nodeA)
	theirs := &netlink.Route{Dst: toIPNet(nodeB.Subnet), Gw: net.IPv4(192, 0, 2, 99)}
	testkit.Must(t, a.RouteAdd(theirs))
	if _, err := a.apply(configOf(nodeA, nodeA, nodeB, nodeC)); err == nil || !strings.Contains(err.Error(), "10.64.2.0/24 via 192.0.2.12: a route that Slipway did not make") {
		t.Errorf("got %v, want the conflict", err)
	}
	if _, ok := a.routes()["10.64.3.0/24"]; !ok {
		t.Error("one conflict held up another route")
	}
	if _, err := os.Stat(a.root + ConflistPath); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the conflist came before the routes: %v", err)
	}
	a.converge(configOf(nodeA, nodeA))
	if got := a.routes()["10.64.2.0/24"].Gw; !got.Equal(theirs.Gw) {
		t.Errorf("their route now goes via %v", got)
	}
	if _, err := a.LinkByName(TunnelName); err == nil {
		t.Error("the tunnel outlived the last distant node")
	}
	if _, err := a.apply(configOf(nodeB, nodeB)); err == nil || !strings.Contains(err.Error(), "no interface has the address 192.0.2.12") {
		t.Errorf("got %v, want the missing address", err)
	}
}

func TestRemove(t *testing.T) {
	a := newRouter(t).addNode("near", nodeA)
	a.addService("203.0.113.2", "10.64.2.2")
	before := fmt.Sprint(a.routes())
	a.converge(configOf(nodeA, nodeA, nodeB, nodeC))
	a.addPod()
	leases, theirs := filepath.Join(a.root, leasesDir, networkName), filepath.Join(a.root, leasesDir, "other")
	testkit.Must(t, os.MkdirAll(filepath.Join(leases, "10.64.1.2"), 0o755))
	testkit.Must(t, os.MkdirAll(theirs, 0o755))
	for range 2 {
		testkit.Must(t, a.do(Network{Root: a.root, Log: slog.New(slog.DiscardHandler)}.Remove))
	}
	if after := fmt.Sprint(a.routes()); after != before {
		t.Errorf("routes were %s\nand are %s", before, after)
	}
	for _, name := range []string{BridgeName, TunnelName} {
		if _, err := a.LinkByName(name); err == nil {
			t.Errorf("%s is left", name)
		}
	}
	for path, want := range map[string]bool{a.root + ConflistPath: false, leases: false, theirs: true} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: exists is not %v", path, want)
		}
	}
	var tables []*nftables.Table
	testkit.Must(t, a.do(func() (err error) { tables, err = new(nftables.Conn).ListTables(); return err }))
	if len(tables) != 1 || tables[0].Name != "services" {
		t.Errorf("tables left: %v", tables)
	}
}

func TestFiveThousandNodes(t *testing.T) {
	a := newRouter(t).addNode("near", nodeA)
	config := configOf(nodeA, nodeA)
	for i := range 4999 {
		config.Nodes = append(config.Nodes, node(fmt.Sprintf("198.18.%d.%d", i/250, i%250+1), fmt.Sprintf("10.%d.%d.0/24", 65+i/256, i%256)))
	}
	before := len(a.routes())
	a.converge(config)
	if added := len(a.routes()) - before; added != 4999 {
		t.Errorf("added %d routes", added)
	}
}
