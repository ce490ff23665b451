package lab

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"

	"github.com/slipway-k8s/slipway/internal/lab/host"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// buildRouter sets up the keeper's namespace: a bridge for each subnet, and no routes but theirs.
func buildRouter(hosts []Host) error {
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return err
	}
	for setting, value := range map[string]string{
		"ipv4/ip_forward":                 "1",
		"ipv4/icmp_ratemask":              "0", // A wrong address fails at once, every time.
		"ipv6/conf/all/forwarding":        "1",
		"ipv6/conf/default/accept_dad":    "0", // Forwarding waits for a link-local address.
		"ipv6/icmp/ratelimit":             "0",
		"bridge/bridge-nf-call-iptables":  "0",
		"bridge/bridge-nf-call-ip6tables": "0",
	} {
		if err := os.WriteFile("/proc/sys/net/"+setting, []byte(value), 0o644); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	built := make(map[string]bool)
	for _, h := range hosts {
		if built[h.bridge()] {
			continue
		}
		built[h.bridge()] = true
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.HardwareAddr, attrs.Flags = h.bridge(), hardwareAddress(h.Gateway()), net.FlagUp
		bridge := &netlink.Bridge{LinkAttrs: attrs}
		if err := netlink.LinkAdd(bridge); err != nil {
			return err
		}
		for _, prefix := range h.prefixes() {
			if err := host.AddAddress(bridge, netip.PrefixFrom(host.Gateway(prefix), prefix.Bits())); err != nil {
				return err
			}
		}
	}
	return nil
}

// addCable joins the network namespace of pid to the host's subnet, unplugged. The router's end has the host's name.
func addCable(h Host, pid int) error {
	bridge, err := netlink.LinkByName(h.bridge())
	if err != nil {
		return err
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MasterIndex = h.Name, bridge.Attrs().Index
	cable := netlink.NewVeth(attrs)
	cable.PeerName, cable.PeerNamespace = host.Interface, netlink.NsPid(pid)
	cable.PeerHardwareAddr = hardwareAddress(h.prefixes()[0].Addr())
	return netlink.LinkAdd(cable)
}

// removeCable does at once what the kernel would do some time after the host's end.
func removeCable(h Host) {
	if cable, err := netlink.LinkByName(h.Name); err == nil {
		_ = netlink.LinkDel(cable) // The kernel may have come first.
	}
}

func plugCable(h Host, in bool) error {
	cable, err := netlink.LinkByName(h.Name)
	if err != nil {
		return err
	}
	if in {
		return netlink.LinkSetUp(cable)
	}
	return netlink.LinkSetDown(cable)
}

// awaitCarrier waits until a cable that was plugged in carries traffic.
func awaitCarrier(ctx context.Context, h Host) error {
	for _, name := range []string{h.Name, h.bridge()} {
		for {
			link, err := netlink.LinkByName(name)
			if err != nil {
				return err
			}
			if link.Attrs().OperState == netlink.OperUp {
				break
			}
			if err := wait.Sleep(ctx, pollInterval); err != nil {
				return err
			}
		}
	}
	return nil
}
