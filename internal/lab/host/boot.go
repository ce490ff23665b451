package host

import (
	"fmt"
	"net/netip"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Namespaces are those that the process which calls Boot must be born with.
const Namespaces = unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC

// Interface is the name of a host's network card.
const Interface = "eth0"

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Boot turns the calling process into the host's systemd, and returns only on failure.
// The process must be in the host's cgroup, and have its network card.
func Boot(spec Spec) error {
	if os.Getpid() != 1 {
		return fmt.Errorf("boot %s: not the first process of a new PID namespace; use `cke-lab start`", spec.Name)
	}
	runtime.LockOSThread() // What follows belongs to the thread that calls exec.
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("make a cgroup namespace: %w", err)
	}
	if err := unix.Sethostname([]byte(spec.Name)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	if err := configureNetwork(spec); err != nil {
		return fmt.Errorf("configure %s: %w", Interface, err)
	}
	if err := enterRoot(spec); err != nil {
		return err
	}
	if err := restrictThread(); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return fmt.Errorf("tie the host to its keeper: %w", err)
	}
	args := []string{"/sbin/init"}
	env := []string{searchPath, "container=other", "TERM=dumb"}
	if !spec.Cgroup.Unified() {
		const allowV1 = "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"
		args, env = append(args, allowV1), append(env, allowV1)
	}
	return fmt.Errorf("start systemd: %w", unix.Exec(args[0], args, env))
}

// restrictThread keeps the programs that this thread starts from loading modules and setting the clock.
func restrictThread() error {
	for _, capability := range []uintptr{unix.CAP_SYS_MODULE, unix.CAP_SYS_TIME} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	return nil
}

func configureNetwork(spec Spec) error {
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return err
	}
	card, err := netlink.LinkByName(Interface)
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(card); err != nil {
		return err
	}
	for _, address := range spec.Addresses {
		if err := AddAddress(card, address); err != nil {
			return err
		}
		if err := netlink.RouteAdd(&netlink.Route{LinkIndex: card.Attrs().Index, Gw: Gateway(address).AsSlice()}); err != nil {
			return err
		}
	}
	return nil
}

// Gateway returns the router's address in a host's network.
func Gateway(address netip.Prefix) netip.Addr { return address.Masked().Addr().Next() }

// AddAddress gives a link an address that can be used at once.
func AddAddress(link netlink.Link, prefix netip.Prefix) error {
	address, err := netlink.ParseAddr(prefix.String())
	if err != nil {
		return err
	}
	if prefix.Addr().Is6() {
		address.Flags = unix.IFA_F_NODAD
	}
	if err := netlink.AddrAdd(link, address); err != nil {
		return fmt.Errorf("add the address %s: %w", prefix, err)
	}
	return nil
}
