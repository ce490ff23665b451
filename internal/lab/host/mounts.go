package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/lab/cgroup"
)

// kubeletSettings are the values that kubelet writes unless it reads them already.
var kubeletSettings = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// sharedPaths reach the whole machine. Those under net are not per namespace, and some kernels let any namespace write them.
var sharedPaths = []string{
	"sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi",
	"sys/net/netfilter/nf_conntrack_max", "sys/net/netfilter/nf_conntrack_buckets",
	"sys/net/netfilter/nf_conntrack_expect_max", "sys/net/netfilter/nf_hooks_lwtunnel",
}

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// builder runs steps until one fails, and keeps that error.
type builder struct{ err error }

func (b *builder) do(what string, step func() error) {
	if b.err != nil {
		return
	}
	if err := step(); err != nil {
		b.err = fmt.Errorf("%s: %w", what, err)
	}
}

func (b *builder) mount(kind, target string, flags uintptr, options string) {
	b.do("create "+target, func() error { return os.MkdirAll(target, 0o755) })
	b.do("mount "+kind+" on "+target, func() error { return unix.Mount(kind, target, kind, flags, options) })
}

func (b *builder) bind(source, target string) {
	b.do("bind "+target, func() error { return unix.Mount(source, target, "", unix.MS_BIND, "") })
}

func (b *builder) remount(target string, flags uintptr) {
	b.do("remount "+target, func() error { return unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|flags, "") })
}

func (b *builder) write(path, content string) {
	b.do("write "+path, func() error { return os.WriteFile(path, []byte(content), 0o644) })
}

func (b *builder) symlink(target, path string) {
	b.do("link "+path, func() error { return os.Symlink(target, path) })
}

// enterRoot assembles the host's file systems and makes them the root.
func enterRoot(spec Spec) error {
	var b builder
	b.do("make mounts private", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") })
	// Relative paths keep commas and colons in the folder's name out of the options.
	b.do("enter the disk", func() error { return os.Chdir(spec.Disk) })
	b.mount("overlay", "root", 0, "lowerdir=image,upperdir=upper,workdir=work")
	if b.err != nil {
		return fmt.Errorf("%w; the lab needs overlayfs, and CKE_CACHE_DIR on a local file system such as ext4 or XFS", b.err)
	}
	b.bind("containerd", "root/var/lib/containerd") // An overlay cannot sit on an overlay.
	b.do("enter the root", func() error { return os.Chdir("root") })
	b.mount("tmpfs", "run", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
	b.devices(spec.Console)
	b.proc()
	b.mount("sysfs", "sys", inert|unix.MS_RDONLY, "")
	b.cgroups(spec.Cgroup)
	b.do("pivot the root", func() error { return unix.PivotRoot(".", ".") })
	b.do("detach the old root", func() error { return unix.Unmount(".", unix.MNT_DETACH) })
	b.do("enter /", func() error { return os.Chdir("/") })
	b.do("make mounts shared", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") })
	return b.err
}

func (b *builder) devices(console string) {
	b.mount("tmpfs", "dev", unix.MS_NOSUID, "mode=755")
	for name, number := range map[string][2]uint32{
		"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0},
		"kmsg": {1, 3}, // kubelet must be able to open it, but the machine's log is not the host's.
	} {
		path := "dev/" + name
		b.do("create "+path, func() error { return unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(number[0], number[1]))) })
		b.do("open up "+path, func() error { return os.Chmod(path, 0o666) })
	}
	b.mount("devpts", "dev/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,gid=5")
	b.mount("tmpfs", "dev/shm", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777")
	b.symlink("pts/ptmx", "dev/ptmx")
	b.write("dev/console", "")
	b.bind(console, "dev/console")
}

func (b *builder) proc() {
	b.mount("proc", "proc", inert, "")
	b.bind("proc/sys", "proc/sys")
	b.bind("proc/sys/net", "proc/sys/net")
	b.remount("proc/sys", inert|unix.MS_RDONLY)
	for _, name := range sharedPaths {
		if path := "proc/" + name; exists(path) {
			b.bind(path, path)
			b.remount(path, inert|unix.MS_RDONLY)
		}
	}
	for name, value := range kubeletSettings {
		b.standIn(name, value+"\n")
	}
	b.do("make a boot ID", func() error {
		id, err := os.ReadFile("proc/sys/kernel/random/uuid")
		if err != nil {
			return err
		}
		b.standIn("kernel/random/boot_id", string(id))
		return nil
	})
}

// standIn covers a kernel setting with a plain file.
func (b *builder) standIn(setting, value string) {
	if target := "proc/sys/" + setting; exists(target) {
		file := "dev/.lab-" + filepath.Base(setting)
		b.write(file, value)
		b.bind(file, target)
	}
}

// cgroups repeats the machine's layout. In the cgroup namespace, each mount shows only the host's group.
func (b *builder) cgroups(group cgroup.Group) {
	if !group.Unified() {
		b.mount("tmpfs", "."+cgroup.MountRoot, inert, "mode=755")
	}
	for _, dir := range group {
		target := "." + dir.Mount
		if dir.Controllers == "" {
			b.mount("cgroup2", target, inert, "")
			continue
		}
		b.mount("cgroup", target, inert, dir.Controllers)
		if names := strings.Split(filepath.Base(target), ","); len(names) > 1 {
			for _, name := range names {
				b.symlink(filepath.Base(target), filepath.Join(filepath.Dir(target), name))
			}
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
