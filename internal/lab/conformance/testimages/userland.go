package testimages

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/slipway-k8s/slipway/internal/images"
	"github.com/slipway-k8s/slipway/internal/lab/image"
)

// The tests pass flags that only OpenBSD's nc takes, and call getent, which is in libc-bin.
// Debian's static busybox cannot resolve names, so this is the dynamic one.
var debian = []string{
	"--mode=root", "--variant=extract", "--format=directory",
	"--include=base-files,busybox,bash,dash,curl,netcat-openbsd,bind9-dnsutils,libc-bin,nginx",
	"trixie",
}

// omitted is what each host would unpack for nothing. Of /etc, it also keeps out the building machine's name and resolver.
var omitted = []string{
	"/dev/*", "/etc/*", "/var/*", "/usr/bin/sh", "/usr/lib/*/gconv",
	"/usr/share/doc", "/usr/share/info", "/usr/share/locale", "/usr/share/man",
}

const (
	users  = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/home:/bin/false\n"
	groups = "root:x:0:\nnobody:x:65534:\n"
)

// configured is what installing the packages, rather than extracting them, would have added.
var configured = []images.File{
	text("/etc/passwd", users),
	text("/etc/group", groups),
	text("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
	{Path: "/etc/mtab", Link: "../proc/mounts"},
	{Path: "/etc/os-release", Link: "../usr/lib/os-release"},
	{Path: "/usr/bin/nc", Link: "nc.openbsd"},
	{Path: "/var/run", Link: "../run"},
	{Path: "/var/log"},
	{Path: "/var/tmp", Mode: 0o1777},
}

// userland returns the lowest layer of every image. As in Alpine, busybox provides each command that no package does.
func userland(ctx context.Context, dir string, log io.Writer) ([]images.File, error) {
	root, err := image.Bootstrap(ctx, dir, "the userland of the test images", debian, log)
	if err != nil {
		return nil, err
	}
	files, err := readTree(root)
	if err != nil {
		return nil, err
	}
	list := exec.CommandContext(ctx, "/usr/bin/busybox", "--list")
	list.Dir, list.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: root}
	applets, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("list the commands of busybox in %s, which takes root: %w", root, err)
	}
	return linkApplets(append(files, configured...), strings.Fields(string(applets))), nil
}

// readTree describes the files beneath root, but for the omitted ones.
func readTree(root string) ([]images.File, error) {
	var files []images.File
	err := filepath.WalkDir(root, func(source string, entry fs.DirEntry, err error) error {
		if err != nil || source == root {
			return err
		}
		file := images.File{Path: strings.TrimPrefix(source, root)}
		if slices.ContainsFunc(omitted, func(pattern string) bool { ok, _ := filepath.Match(pattern, file.Path); return ok }) {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		var stat syscall.Stat_t
		if err := syscall.Lstat(source, &stat); err != nil {
			return fmt.Errorf("stat %s: %w", source, err)
		}
		file.Mode = int64(stat.Mode & 0o7777)
		if entry.Type() == fs.ModeSymlink {
			file.Link, err = os.Readlink(source)
		} else if !entry.IsDir() {
			file.Source = source
		}
		files = append(files, file)
		return err
	})
	return files, err
}

func linkApplets(files []images.File, applets []string) []images.File {
	taken := map[string]bool{}
	for _, file := range files {
		taken[file.Path] = true
	}
	for _, applet := range applets {
		if link := "/usr/bin/" + applet; !taken[link] {
			files = append(files, images.File{Path: link, Link: "busybox"})
		}
	}
	return files
}
