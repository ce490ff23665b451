package podnet

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// routeProtocol tags our routes. No routing daemon has registered the number.
const routeProtocol = 163

type route struct {
	to        netip.Prefix
	via, from netip.Addr
	link      int
	onLink    bool // via lies in none of the link's networks
}

// syncRoutes makes the tagged routes equal to wanted. One that fails does not hold up the rest.
func (k kernel) syncRoutes(wanted []route) error {
	present, err := dump(func() ([]netlink.Route, error) {
		return k.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: routeProtocol}, netlink.RT_FILTER_PROTOCOL)
	})
	if err != nil {
		return fmt.Errorf("list routes: %w", err)
	}
	missing := make(map[route]bool, len(wanted))
	for _, r := range wanted {
		missing[r] = true
	}
	var failures []error
	var added, removed int
	for _, p := range present {
		r := route{toPrefix(p.Dst), toAddr(p.Gw), toAddr(p.Src), p.LinkIndex, p.Flags&unix.RTNH_F_ONLINK != 0}
		if missing[r] {
			delete(missing, r)
			continue
		}
		p.Flags &= unix.RTNH_F_ONLINK // The others, such as "linkdown", are only the kernel's to set.
		if err := k.RouteDel(&p); err != nil && !errors.Is(err, unix.ESRCH) {
			failures = append(failures, fmt.Errorf("remove the route to %s: %w", r.to, err))
			continue
		}
		removed++
	}
	for _, r := range wanted {
		if !missing[r] {
			continue
		}
		if err := k.addRoute(r); err != nil {
			failures = append(failures, fmt.Errorf("add the route to %s via %s: %w", r.to, r.via, err))
			continue
		}
		added++
	}
	if added+removed > 0 {
		k.log.Info("changed routes", "added", added, "removed", removed)
	}
	if len(failures) > 1 {
		return fmt.Errorf("%w (and %d more)", failures[0], len(failures)-1)
	}
	return errors.Join(failures...)
}

func (k kernel) addRoute(r route) error {
	add := &netlink.Route{Dst: toIPNet(r.to), Gw: r.via.AsSlice(), Src: r.from.AsSlice(), LinkIndex: r.link, Protocol: routeProtocol}
	if r.onLink {
		add.Flags = unix.RTNH_F_ONLINK
	}
	err := k.RouteAdd(add)
	if errors.Is(err, unix.EEXIST) {
		return errors.New("a route that Slipway did not make is in the way: remove it, or choose another pod subnet")
	}
	return err
}
