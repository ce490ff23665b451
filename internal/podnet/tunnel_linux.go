package podnet

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	tunnelID       = 6443
	tunnelOverhead = 50 // outer IP, UDP and VXLAN headers, and the inner Ethernet header
)

// tunnelMAC is locally administered and ends with the node's address.
func (n Node) tunnelMAC() net.HardwareAddr {
	return append(net.HardwareAddr{0x0e, 0x6b}, n.Address.AsSlice()...)
}

// tunnelAddress is the first of the node's subnet, which no pod is given. What
// the host sends from it is answered through the tunnel, as strict reverse-path
// filtering demands.
func (n Node) tunnelAddress() netip.Addr { return n.Subnet.Addr() }

// syncTunnel prepares the VXLAN device for peers and returns the routes through
// it. Without peers there is no device, and so no open port.
func (k kernel) syncTunnel(self Node, peers []Node, mtu int) ([]route, error) {
	if len(peers) == 0 {
		return nil, k.removeLink(TunnelName, "vxlan")
	}
	link, err := k.syncDevice(self, mtu)
	if err != nil {
		return nil, err
	}
	if err := k.syncAddress(link, netip.PrefixFrom(self.tunnelAddress(), 32)); err != nil {
		return nil, fmt.Errorf("set the address: %w", err)
	}
	index := link.Attrs().Index
	var routes []route
	var arp, fdb []netlink.Neigh
	for _, peer := range peers {
		routes = append(routes, route{to: peer.Subnet, via: peer.tunnelAddress(), from: self.tunnelAddress(), link: index, onLink: true})
		arp = append(arp, netlink.Neigh{LinkIndex: index, Family: unix.AF_INET, State: netlink.NUD_PERMANENT,
			IP: peer.tunnelAddress().AsSlice(), HardwareAddr: peer.tunnelMAC()})
		fdb = append(fdb, netlink.Neigh{LinkIndex: index, Family: unix.AF_BRIDGE, State: netlink.NUD_PERMANENT, Flags: netlink.NTF_SELF,
			IP: peer.Address.AsSlice(), HardwareAddr: peer.tunnelMAC()})
	}
	if err := k.syncNeighbours(index, unix.AF_BRIDGE, fdb); err != nil {
		return nil, fmt.Errorf("set forwarding entries: %w", err)
	}
	if err := k.syncNeighbours(index, unix.AF_INET, arp); err != nil {
		return nil, fmt.Errorf("set ARP entries: %w", err)
	}
	return routes, nil
}

func (k kernel) syncDevice(self Node, mtu int) (netlink.Link, error) {
	link, err := k.findLink(TunnelName, "vxlan")
	if err != nil {
		return nil, err
	}
	if v, ok := link.(*netlink.Vxlan); !ok || v.VxlanId != tunnelID || v.Port != TunnelPort ||
		toAddr(v.SrcAddr) != self.Address || !bytes.Equal(v.HardwareAddr, self.tunnelMAC()) {
		if err := k.removeLink(TunnelName, "vxlan"); err != nil {
			return nil, err
		}
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.MTU, attrs.HardwareAddr = TunnelName, mtu, self.tunnelMAC()
		link = &netlink.Vxlan{LinkAttrs: attrs, VxlanId: tunnelID, Port: TunnelPort, SrcAddr: self.Address.AsSlice()}
		if err := k.LinkAdd(link); err != nil {
			return nil, fmt.Errorf("create the device (is the vxlan module loaded?): %w", err)
		}
		k.log.Info("created a device", "name", TunnelName)
	}
	if link.Attrs().MTU != mtu {
		if err := k.LinkSetMTU(link, mtu); err != nil {
			return nil, fmt.Errorf("set the MTU to %d: %w", mtu, err)
		}
		k.log.Info("changed the MTU", "name", TunnelName, "mtu", mtu)
	}
	if link.Attrs().Flags&net.FlagUp == 0 {
		if err := k.LinkSetUp(link); err != nil {
			return nil, fmt.Errorf("bring the device up (is UDP port %d free?): %w", TunnelPort, err)
		}
		k.log.Info("brought a device up", "name", TunnelName)
	}
	return link, nil
}

func (k kernel) syncAddress(link netlink.Link, wanted netip.Prefix) error {
	present, err := dump(func() ([]netlink.Addr, error) { return k.AddrList(link, netlink.FAMILY_V4) })
	if err != nil {
		return err
	}
	found := false
	for _, a := range present {
		if toPrefix(a.IPNet) == wanted {
			found = true
		} else if err := k.AddrDel(link, &a); err != nil {
			return err
		}
	}
	if found {
		return nil
	}
	k.log.Info("setting an address", "name", TunnelName, "address", wanted)
	return k.AddrAdd(link, &netlink.Addr{IPNet: toIPNet(wanted)})
}

// syncNeighbours makes the device's entries of one family equal to wanted.
func (k kernel) syncNeighbours(index, family int, wanted []netlink.Neigh) error {
	present, err := dump(func() ([]netlink.Neigh, error) { return k.NeighList(index, family) })
	if err != nil {
		return err
	}
	type entry struct {
		ip  netip.Addr
		mac string
	}
	missing := make(map[entry]bool, len(wanted))
	for _, n := range wanted {
		missing[entry{toAddr(n.IP), string(n.HardwareAddr)}] = true
	}
	removed := 0
	for _, n := range present {
		if n.State&netlink.NUD_PERMANENT == 0 {
			continue // The kernel's own, which expires or is overwritten below.
		}
		if e := (entry{toAddr(n.IP), string(n.HardwareAddr)}); missing[e] {
			delete(missing, e)
			continue
		}
		if err := k.NeighDel(&n); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("remove %s: %w", n.IP, err)
		}
		removed++
	}
	for _, n := range wanted {
		if missing[entry{toAddr(n.IP), string(n.HardwareAddr)}] {
			if err := k.NeighSet(&n); err != nil {
				return fmt.Errorf("add %s: %w", n.IP, err)
			}
		}
	}
	if len(missing)+removed > 0 {
		k.log.Info("changed tunnel entries", "added", len(missing), "removed", removed)
	}
	return nil
}
