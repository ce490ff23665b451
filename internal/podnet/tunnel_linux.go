package podnet

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const tunnelID = 6443

func (n Node) family() family { return familyOf(n.Address) }

// tunnelMAC is locally administered. It ends with the node's address or, as IPv6's is too long, with a digest of it.
func (n Node) tunnelMAC() net.HardwareAddr {
	if n.Address.Is4() {
		return append(net.HardwareAddr{0x0e, 0x6b}, n.Address.AsSlice()...)
	}
	digest := sha256.Sum256(n.Address.AsSlice())
	return append(net.HardwareAddr{0x0e}, digest[:5]...)
}

// nextHop stands for the node in others' routes through the tunnel. IPv6's is link-local,
// since the kernel may refuse one that a route on another link covers.
func (n Node) nextHop() netip.Addr {
	if n.Address.Is4() {
		return n.tunnelAddress()
	}
	hop := [16]byte{0xfe, 0x80}
	copy(hop[10:], n.tunnelMAC())
	return netip.AddrFrom16(hop)
}

// tunnelAddress is the first of the node's subnet, which no pod is given. What
// the host sends from it is answered through the tunnel, as strict reverse-path
// filtering demands.
func (n Node) tunnelAddress() netip.Addr { return n.Subnet.Addr() }

// syncTunnel prepares the VXLAN device for peers and returns the routes through
// it. Without peers there is no device, and so no open port.
func (k kernel) syncTunnel(self Node, peers []Node, mtu int) ([]route, error) {
	f := self.family()
	if len(peers) == 0 {
		return nil, k.removeLink(f.tunnel, "vxlan")
	}
	link, err := k.syncDevice(self, mtu)
	if err != nil {
		return nil, err
	}
	if err := k.syncAddress(link, self.tunnelAddress()); err != nil {
		return nil, fmt.Errorf("set the address: %w", err)
	}
	index := link.Attrs().Index
	var routes []route
	var arp, fdb []netlink.Neigh
	for _, peer := range peers {
		routes = append(routes, route{to: peer.Subnet, via: peer.nextHop(), from: self.tunnelAddress(), link: index, onLink: f == ipv4})
		arp = append(arp, netlink.Neigh{LinkIndex: index, Family: f.number, State: netlink.NUD_PERMANENT,
			IP: peer.nextHop().AsSlice(), HardwareAddr: peer.tunnelMAC()})
		fdb = append(fdb, netlink.Neigh{LinkIndex: index, Family: unix.AF_BRIDGE, State: netlink.NUD_PERMANENT, Flags: netlink.NTF_SELF,
			IP: peer.Address.AsSlice(), HardwareAddr: peer.tunnelMAC()})
	}
	if err := k.syncNeighbours(index, unix.AF_BRIDGE, fdb); err != nil {
		return nil, fmt.Errorf("set forwarding entries: %w", err)
	}
	if err := k.syncNeighbours(index, f.number, arp); err != nil {
		return nil, fmt.Errorf("set neighbour entries: %w", err)
	}
	return routes, nil
}

func (k kernel) syncDevice(self Node, mtu int) (netlink.Link, error) {
	name := self.family().tunnel
	link, err := k.findLink(name, "vxlan")
	if err != nil {
		return nil, err
	}
	if v, ok := link.(*netlink.Vxlan); !ok || v.VxlanId != tunnelID || v.Port != TunnelPort ||
		toAddr(v.SrcAddr) != self.Address || !bytes.Equal(v.HardwareAddr, self.tunnelMAC()) {
		if err := k.removeLink(name, "vxlan"); err != nil {
			return nil, err
		}
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.MTU, attrs.HardwareAddr = name, mtu, self.tunnelMAC()
		link = &netlink.Vxlan{LinkAttrs: attrs, VxlanId: tunnelID, Port: TunnelPort, SrcAddr: self.Address.AsSlice()}
		if err := k.LinkAdd(link); err != nil {
			return nil, fmt.Errorf("create the device (is the vxlan module loaded?): %w", err)
		}
		k.log.Info("created a device", "name", name)
	}
	if link.Attrs().MTU != mtu {
		if err := k.LinkSetMTU(link, mtu); err != nil {
			return nil, fmt.Errorf("set the MTU to %d: %w", mtu, err)
		}
		k.log.Info("changed the MTU", "name", name, "mtu", mtu)
	}
	if link.Attrs().Flags&net.FlagUp == 0 {
		if err := k.LinkSetUp(link); err != nil {
			return nil, fmt.Errorf("bring the device up (is UDP port %d free?): %w", TunnelPort, err)
		}
		k.log.Info("brought a device up", "name", name)
	}
	return link, nil
}

func (k kernel) syncAddress(link netlink.Link, address netip.Addr) error {
	wanted := netip.PrefixFrom(address, address.BitLen())
	present, err := dump(func() ([]netlink.Addr, error) { return k.AddrList(link, familyOf(address).number) })
	if err != nil {
		return err
	}
	found := false
	for _, a := range present {
		if address.Is6() && a.IP.IsLinkLocalUnicast() {
			continue // The kernel's own.
		}
		if toPrefix(a.IPNet) == wanted {
			found = true
		} else if err := k.AddrDel(link, &a); err != nil {
			return err
		}
	}
	if found {
		return nil
	}
	k.log.Info("setting an address", "name", link.Attrs().Name, "address", wanted)
	add := &netlink.Addr{IPNet: toIPNet(wanted)}
	if address.Is6() {
		add.Flags = unix.IFA_F_NODAD // Routes cannot name it as their source while it is tentative.
	}
	err = k.AddrAdd(link, add)
	if errors.Is(err, unix.EACCES) {
		return fmt.Errorf("%w: set net.ipv6.conf.default.disable_ipv6 to 0, and delete the device", err)
	}
	return err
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
