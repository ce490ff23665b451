package podnet

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Apply makes the calling thread's network namespace match a valid Config. The
// CNI configuration comes last, since it is what lets pods start.
func (n Network) Apply(config Config) error {
	k, err := openKernel(n.Log)
	if err != nil {
		return err
	}
	defer k.Close()

	// IPv4's forwarding is among the kubelet's settings.
	if config.carries(ipv6) {
		if err := k.forwardIPv6(); err != nil {
			return fmt.Errorf("turn on IPv6 forwarding: %w", err)
		}
	}
	uplinks, mtu, err := k.findUplinks(config)
	if err != nil {
		return err
	}
	var routes []route
	var errs []error
	for i, stack := range config.stacks() {
		toPeers, err := k.reachPeers(stack, uplinks[i], mtu)
		if err != nil {
			return err
		}
		routes = append(routes, toPeers...)
		errs = append(errs, syncMasquerade(stack.Subnet, n.Log))
	}
	for _, f := range families {
		if !config.carries(f) {
			errs = append(errs, k.removeLink(f.tunnel, "vxlan"), f.removeMasquerade())
		}
	}
	if err := errors.Join(append(errs, k.syncRoutes(routes))...); err != nil {
		return err
	}
	return n.writeConflist(config, mtu)
}

func (c Config) carries(f family) bool { return c.Secondary != nil || familyOf(c.Address) == f }

// reachPeers returns the routes to the other nodes' pods in one family, and prepares the tunnel that they need.
func (k kernel) reachPeers(stack Config, up uplink, mtu int) ([]route, error) {
	self := stack.self()
	var routes []route
	var distant []Node
	for _, peer := range stack.Nodes {
		switch {
		case peer == self:
		case up.neighbours.Contains(peer.Address):
			routes = append(routes, route{to: peer.Subnet, via: peer.Address, from: self.Address, link: up.index})
		default:
			distant = append(distant, peer)
		}
	}
	tunnelled, err := k.syncTunnel(self, distant, mtu)
	if err != nil {
		return nil, fmt.Errorf("set up %s: %w", self.family().tunnel, err)
	}
	return append(routes, tunnelled...), nil
}

// Remove takes away all that Apply and the CNI plugins have made of the pod
// network. It goes on after a failure, and may be repeated.
func (n Network) Remove() error {
	filesErr := n.removeFiles()
	k, err := openKernel(n.Log)
	if err != nil {
		return errors.Join(filesErr, err)
	}
	defer k.Close()
	errs := []error{filesErr, k.syncRoutes(nil), k.removeLink(BridgeName, "bridge")}
	for _, f := range families {
		errs = append(errs, k.removeLink(f.tunnel, "vxlan"), f.removeMasquerade())
	}
	return errors.Join(errs...)
}

// kernel is a netlink connection that logs what it changes.
type kernel struct {
	*netlink.Handle
	log *slog.Logger
}

func openKernel(log *slog.Logger) (kernel, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return kernel{}, fmt.Errorf("open netlink: %w", err)
	}
	return kernel{handle, log}, nil
}

// dump repeats a listing that a concurrent change, such as a starting pod, has spoiled.
func dump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 5 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// uplink is the link that holds the node's address.
type uplink struct {
	index, mtu int
	// neighbours holds the addresses that can be a next hop. It may be the zero Prefix.
	neighbours netip.Prefix
}

// findUplinks returns the uplink of each stack, and the pods' MTU. A tunnel's overhead is left
// free even without a tunnel: a running pod keeps its MTU when the first distant node joins.
func (k kernel) findUplinks(config Config) (uplinks []uplink, mtu int, err error) {
	mtu, least := math.MaxInt, 0
	for _, stack := range config.stacks() {
		up, err := k.findUplink(stack.Address)
		if err != nil {
			return nil, 0, err
		}
		f := familyOf(stack.Address)
		uplinks, mtu, least = append(uplinks, up), min(mtu, up.mtu-f.overhead), max(least, f.leastMTU)
	}
	if mtu < least {
		return nil, 0, fmt.Errorf("pods would have an MTU of %d, and need %d: raise the MTU of the nodes' interfaces by %d", mtu, least, least-mtu)
	}
	return uplinks, mtu, nil
}

func (k kernel) findUplink(address netip.Addr) (uplink, error) {
	addrs, err := dump(func() ([]netlink.Addr, error) { return k.AddrList(nil, familyOf(address).number) })
	if err != nil {
		return uplink{}, fmt.Errorf("list addresses: %w", err)
	}
	for _, a := range addrs {
		prefix := toPrefix(a.IPNet)
		if prefix.Addr() != address {
			continue
		}
		link, err := k.LinkByIndex(a.LinkIndex)
		if err != nil {
			return uplink{}, fmt.Errorf("look up the link of %s: %w", address, err)
		}
		attrs := link.Attrs()
		up := uplink{index: attrs.Index, mtu: attrs.MTU}
		if attrs.Flags&net.FlagLoopback != 0 {
			up.mtu = 1500 // Packets leave by some other link.
		}
		// A link without ARP, such as WireGuard, ignores next hops.
		if attrs.RawFlags&(unix.IFF_LOOPBACK|unix.IFF_NOARP|unix.IFF_POINTOPOINT) == 0 {
			up.neighbours = prefix.Masked()
		}
		return up, nil
	}
	return uplink{}, fmt.Errorf("no interface has the address %s: the pod network needs a node address that is not behind NAT", address)
}

// findLink returns nil if there is no such link, and refuses one of another kind.
func (k kernel) findLink(name, kind string) (netlink.Link, error) {
	link, err := k.LinkByName(name)
	if errors.As(err, new(netlink.LinkNotFoundError)) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up %s: %w", name, err)
	}
	if link.Type() != kind {
		return nil, fmt.Errorf("%s is a %s device, not a %s device: rename it", name, link.Type(), kind)
	}
	return link, nil
}

func (k kernel) removeLink(name, kind string) error {
	link, err := k.findLink(name, kind)
	if link == nil {
		return err
	}
	if err := k.LinkDel(link); err != nil {
		return fmt.Errorf("remove %s: %w", name, err)
	}
	k.log.Info("removed a device", "name", name)
	return nil
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func toPrefix(n *net.IPNet) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(toAddr(n.IP), bits)
}

func toIPNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
