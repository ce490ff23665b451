package artifact

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestDirectoryTakesEveryChecksumFormat(t *testing.T) {
	f := newFixture(t)
	src := Source{Directory: t.TempDir()}
	path := filepath.Join(src.Directory, "runc/1.5.3/arm64/runc")
	write(t, path, program("runc", "arm64"))
	digest := sum(program("runc", "arm64"))
	for _, text := range []string{
		digest, strings.ToUpper(digest) + "\n", digest + "  runc\n", digest + " *./runc\r\n",
		f.files["github.com/opencontainers/runc/releases/download/v1.5.3/runc.sha256sum"],
	} {
		write(t, path+".sha256", text)
		if file := f.wantProgram(src, versions.Program("runc", "arm64"), digest); file.Path != path {
			t.Errorf("with %q, got %s, want the file in place", text, file.Path)
		}
	}
}

func TestDirectoryErrors(t *testing.T) {
	good, arm := program("kubelet", "amd64"), program("kubelet", "arm64")
	for name, c := range map[string]struct{ content, checksum, pinned, want string }{
		"missing":      {want: " is missing: put the program there"},
		"no checksum":  {content: good, want: ".sha256 is missing: check the program, then run `sha256sum kubelet > kubelet.sha256`"},
		"bad checksum": {content: good, checksum: "abc", want: ".sha256 holds no SHA-256"},
		"corrupt":      {content: good + "x", checksum: sum(good), want: " is corrupt"},
		"wrong arch":   {content: arm, checksum: sum(arm), want: " is built for arm64: replace"},
		"not ELF":      {content: "text", checksum: sum("text"), want: " is not a Linux program"},
		"not pinned":   {content: good, checksum: sum(good), pinned: sum("x"), want: " has SHA-256 " + sum(good)},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "kubernetes/1.35.4/amd64/kubelet")
			if c.content != "" {
				write(t, path, c.content)
			}
			if c.checksum != "" {
				write(t, path+".sha256", c.checksum)
			}
			_, err := newFixture(t).Fetch(t.Context(), Source{Directory: dir}, kubelet, c.pinned)
			wantError(t, err, true, path+c.want)
		})
	}
}

func TestFileIsReadAgainOnlyWhenItLooksChanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	write(t, path, "one")
	info, err := os.Stat(path)
	testkit.Must(t, err)
	var i inspector
	want := func(content string) {
		t.Helper()
		testkit.Must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
		if got, err := i.inspect(path); err != nil || got.Digest != sum(content) {
			t.Errorf("got %+v, %v; want the digest of %q", got, err, content)
		}
	}
	want("one")
	write(t, path, "two")
	want("one")
	write(t, path+".new", "six")
	testkit.Must(t, os.Rename(path+".new", path))
	want("six")
	write(t, path, "seven")
	want("seven")
}

func TestBadRequests(t *testing.T) {
	f := newFixture(t)
	for want, p := range map[string]release.Program{
		"no program":    versions.Program("vim", "amd64"),
		"not a version": {Name: "etcd", Version: "../3.6.17", Arch: "amd64"},
		"not supported": versions.Program("etcd", "riscv64"),
	} {
		_, err := f.Fetch(t.Context(), Source{}, p, "")
		wantError(t, err, true, want)
	}
	_, err := f.Fetch(t.Context(), Source{Mirror: "https://mirror.test", Directory: t.TempDir()}, kubelet, "")
	wantError(t, err, true, "keep one")
}
