package podnet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const ipv6Settings = "/proc/sys/net/ipv6/conf/"

// forwardIPv6 turns forwarding on. The kernel then ignores router advertisements, and drops
// the default routes learnt from them, wherever accept_ra is not 2. So that is raised first,
// on the links that heed them now. A file in sysctl.d could not tell those from the others.
func (k kernel) forwardIPv6() error {
	if on, err := readSetting("all/forwarding"); err != nil {
		return fmt.Errorf("%w: is IPv6 turned off on the kernel's command line?", err)
	} else if on != "0" {
		return nil
	}
	links, err := dump(k.LinkList)
	if err != nil {
		return err
	}
	for _, link := range links {
		name := link.Attrs().Name
		if name == BridgeName || name == TunnelName || name == Tunnel6Name || link.Type() == "veth" && link.Attrs().MasterIndex != 0 {
			continue // A pod must not become the host's router.
		}
		// A link that is gone, or has no IPv6, has neither setting.
		accepts, _ := readSetting(name + "/accept_ra")
		if forwards, _ := readSetting(name + "/forwarding"); accepts != "1" || forwards != "0" {
			continue
		}
		if err := writeSetting(name+"/accept_ra", "2"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := writeSetting("all/forwarding", "1"); err != nil {
		return err
	}
	k.log.Info("turned on IPv6 forwarding")
	return nil
}

func readSetting(name string) (string, error) {
	value, err := os.ReadFile(ipv6Settings + name)
	return strings.TrimSpace(string(value)), err
}

func writeSetting(name, value string) error {
	return os.WriteFile(ipv6Settings+name, []byte(value), 0o644)
}
