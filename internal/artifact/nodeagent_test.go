package artifact

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
	"github.com/slipway-k8s/slipway/internal/version"
)

// linked returns an amd64 program with those kinds of segments.
func linked(t *testing.T, segments ...elf.ProgType) string {
	header := elf.Header64{Machine: uint16(elf.EM_X86_64), Phoff: 64, Phnum: uint16(len(segments))}
	copy(header.Ident[:], "\x7fELF\x02\x01\x01")
	content, err := binary.Append(nil, binary.LittleEndian, header)
	testkit.Must(t, err)
	for _, kind := range segments {
		content, err = binary.Append(content, binary.LittleEndian, elf.Prog64{Type: uint32(kind)})
		testkit.Must(t, err)
	}
	return string(content)
}

func TestNodeAgent(t *testing.T) {
	prefix, links, onPath := t.TempDir(), t.TempDir(), t.TempDir()
	write(t, filepath.Join(prefix, "bin/ckecli"), "")
	testkit.Must(t, os.Symlink(filepath.Join(prefix, "bin/ckecli"), filepath.Join(links, "ckecli")))
	dirs := append(dirsAround(filepath.Join(links, "ckecli")), onPath)
	want := func(arch, path string) {
		t.Helper()
		write(t, path, program(path, arch))
		if got, err := findNodeAgent(dirs, arch); err != nil || got.Path != path || got.Digest != sum(program(path, arch)) {
			t.Errorf("got %+v, %v; want %s", got, err, path)
		}
	}
	want("amd64", filepath.Join(onPath, "cke-node-linux-amd64"))
	want("amd64", filepath.Join(prefix, "lib/slipway/cke-node-linux-amd64"))
	want("amd64", filepath.Join(prefix, "bin/cke-node"))
	want("amd64", filepath.Join(prefix, "bin/cke-node-linux-amd64"))
	write(t, filepath.Join(onPath, "cke-node-linux-arm64"), program("mislabelled", "amd64"))
	_, err := findNodeAgent(dirs, "arm64")
	wantError(t, err, true, "Slipway "+version.Version, "GOARCH=arm64 go build -o cke-node-linux-arm64", "cke-node-linux-arm64 is built for amd64")
	want("arm64", filepath.Join(onPath, "cke-node"))

	t.Chdir(onPath)
	t.Setenv("PATH", ".")
	_, err = NodeAgent("arm64")
	wantError(t, err, true, "found no cke-node")
	t.Setenv("PATH", onPath)
	_, err = NodeAgent("arm64")
	testkit.Must(t, err)
}

func TestStaticNodeAgentIsPreferred(t *testing.T) {
	f, first, second, directory := newFixture(t), t.TempDir(), t.TempDir(), t.TempDir()
	t.Setenv("PATH", first+":"+second)
	want := func(path string, dynamic bool) {
		t.Helper()
		if got, err := f.NodeAgent(t.Context(), Source{Directory: directory}, "amd64"); err != nil || got.Path != path || got.Dynamic != dynamic {
			t.Errorf("got %+v, %v; want %s", got, err, path)
		}
	}
	write(t, filepath.Join(first, "cke-node"), linked(t, elf.PT_PHDR, elf.PT_INTERP, elf.PT_LOAD))
	want(filepath.Join(first, "cke-node"), true)
	static := linked(t, elf.PT_PHDR, elf.PT_LOAD)
	want(put(t, directory, AgentProgram("amd64"), static), false)
	write(t, filepath.Join(second, "cke-node"), static)
	want(filepath.Join(second, "cke-node"), false)
}

func TestNodeAgentOfThisVersionComesFromTheArtifacts(t *testing.T) {
	t.Setenv("PATH", "")
	agent, content := AgentProgram("arm64"), program("cke-node", "arm64")
	older := agent
	older.Version = "0.0.1"
	check := func(f *fixture, src Source, supply func(), failure ...string) {
		t.Helper()
		_, err := f.NodeAgent(t.Context(), src, "arm64")
		testkit.WantError(t, err, append(failure, "found no cke-node")...)
		supply()
		if got, err := f.NodeAgent(t.Context(), src, "arm64"); err != nil || got.Digest != sum(content) {
			t.Errorf("from %+v: got %+v, %v", src, got, err)
		}
	}

	dir := t.TempDir()
	put(t, dir, older, content)
	check(newFixture(t), Source{Directory: dir}, func() { put(t, dir, agent, content) }, dir+"/slipway/"+version.Version+"/arm64/cke-node is missing")

	f, folder := newFixture(t), "mirror.test/slipway/"+version.Version+"/"
	check(f, Source{Mirror: "https://mirror.test"}, func() {
		f.files[folder+"cke-node-linux-arm64"], f.files[folder+"SHA256SUMS"] = content, sum(content)+"  cke-node-linux-arm64\n"
	}, folder+"SHA256SUMS: 404")

	f = newFixture(t)
	put(t, f.bundleDir("old"), older, content)
	check(f, Source{}, func() { put(t, f.bundleDir("new"), agent, content) }, "hold the cke-node of Slipway 0.0.1 for arm64")
	f.wantNoRequests()
}
