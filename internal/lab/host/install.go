// Package host is the inside of one lab host: its disk, its boot, and running a command in it.
// A host's mounts exist only in its own namespace, and it sees the shared kernel's settings read-only.
package host

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/slipway-k8s/slipway/internal/lab/cgroup"
	"github.com/slipway-k8s/slipway/internal/lab/image"
)

// Spec describes a host.
type Spec struct {
	Name      string
	Disk      string // The folder that holds all that the host writes.
	Image     string
	System    image.System   // What the image holds.
	Addresses []netip.Prefix // One for each family, the primary first.
	Cgroup    cgroup.Group
	Console   string // The terminal that becomes /dev/console.
}

// Keys are the SSH keys that a host is installed with, in OpenSSH's formats.
type Keys struct {
	HostPrivate, HostPublic, Authorized []byte
}

// maskedUnits would touch the shared kernel, wait for hardware, or waste time.
var maskedUnits = []string{
	"systemd-udevd.service", "systemd-udevd-control.socket", "systemd-udevd-kernel.socket", "systemd-udev-trigger.service",
	"systemd-modules-load.service", "modprobe@.service", "kmod-static-nodes.service",
	"systemd-binfmt.service", "proc-sys-fs-binfmt_misc.automount", "proc-sys-fs-binfmt_misc.mount",
	"getty.target", "console-getty.service", "systemd-firstboot.service", "systemd-pstore.service",
	"systemd-journald-audit.socket", "sys-kernel-config.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount",
	"sys-fs-fuse-connections.mount", "dev-hugepages.mount",
	"apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "fstrim.timer", "sshd-keygen.service",
}

// Install replaces the host's disk with a fresh system. The host must be off, and the umask 022.
func Install(spec Spec, keys Keys) error {
	if err := os.RemoveAll(spec.Disk); err != nil {
		return err
	}
	machineID := make([]byte, 16)
	_, _ = rand.Read(machineID) // It never fails.
	upper := filepath.Join(spec.Disk, "upper")
	home := "home/" + image.User

	var errs []error
	for _, dir := range []string{"work", "root", "containerd", "upper/etc/systemd/system", "upper/var/lib/containerd"} {
		errs = append(errs, os.MkdirAll(filepath.Join(spec.Disk, dir), 0o755))
	}
	errs = append(errs, os.Symlink(spec.Image, filepath.Join(spec.Disk, "image")))
	for _, file := range append(systemFiles(spec.System), []diskFile{
		{"etc/hostname", 0o644, spec.Name + "\n"},
		{"etc/hosts", 0o644, fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", spec.Addresses[0].Addr(), spec.Name)},
		{"etc/machine-id", 0o444, fmt.Sprintf("%x\n", machineID)},
		// Nothing answers there, but CoreDNS exits if no name server is named.
		{"etc/resolv.conf", 0o644, fmt.Sprintf("nameserver %s\noptions timeout:1 attempts:1\n", Gateway(spec.Addresses[0]))},
		{"etc/ssh/ssh_host_ed25519_key", 0o600, string(keys.HostPrivate)},
		{"etc/ssh/ssh_host_ed25519_key.pub", 0o644, string(keys.HostPublic)},
		{"etc/ssh/sshd_config.d/lab.conf", 0o644, "HostKey /etc/ssh/ssh_host_ed25519_key\nPermitRootLogin no\nPasswordAuthentication no\n"},
		{"etc/sudoers.d/" + image.User, 0o440, image.User + " ALL=(ALL:ALL) NOPASSWD: ALL\n"},
		// Pods ignore a shutdown, and systemd would wait 90 s for them.
		{"etc/systemd/system.conf.d/lab.conf", 0o644, "[Manager]\nDefaultTimeoutStopSec=5s\n"},
		{"etc/systemd/journald.conf.d/lab.conf", 0o644, "[Journal]\nReadKMsg=no\nAudit=\nSystemMaxUse=128M\n"},
		{home + "/.ssh/authorized_keys", 0o600, string(keys.Authorized)},
	}...) {
		path := filepath.Join(upper, file.path)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(file.content), file.mode))
	}
	for _, path := range []string{home, home + "/.ssh", home + "/.ssh/authorized_keys"} {
		errs = append(errs, os.Chown(filepath.Join(upper, path), image.UserID, image.UserID))
	}
	for _, unit := range maskedUnits {
		errs = append(errs, os.Symlink("/dev/null", filepath.Join(upper, "etc/systemd/system", unit)))
	}
	return errors.Join(errs...)
}
