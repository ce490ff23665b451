package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

var (
	etcd    = release.Program{Name: "etcd", Version: "3.6.17", Arch: "amd64"}
	kubelet = release.Program{Name: "kubelet", Version: "1.35.4", Arch: "amd64"}
	runc    = release.Program{Name: "runc", Version: "1.5.3", Arch: "arm64"}
)

func sum[T string | []byte](content T) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
}

func contentOf(p release.Program) string { return testkit.Program(p.Arch, p.String()) }

func entryOf(p release.Program) Entry {
	return Entry{p, int64(len(contentOf(p))), sum(contentOf(p))}
}

func filesOf(t *testing.T, programs ...release.Program) map[release.Program]artifact.File {
	files := map[release.Program]artifact.File{}
	for _, p := range programs {
		path := filepath.Join(t.TempDir(), p.Name)
		testkit.Must(t, os.WriteFile(path, []byte(contentOf(p)), 0o755))
		files[p] = artifact.File{Path: path, Digest: entryOf(p).SHA256, Size: entryOf(p).Size}
	}
	return files
}

func made(t *testing.T, programs ...release.Program) []byte {
	var file bytes.Buffer
	_, digest, err := Write(t.Context(), &file, filesOf(t, programs...), func(Entry) {})
	testkit.Must(t, err)
	if digest != sum(file.Bytes()) {
		t.Fatalf("Write gave %s, which is not the file's SHA-256", digest)
	}
	return file.Bytes()
}

func importFrom(ctx context.Context, s Shelf, r io.Reader, digest string) (Outcome, error) {
	b, err := Open(ctx, r)
	if err != nil {
		return Outcome{}, err
	}
	defer b.Close()
	return s.Import(ctx, b, digest, func(Entry) {})
}

func mustImport(t *testing.T, s Shelf, file []byte) Outcome {
	t.Helper()
	out, err := importFrom(t.Context(), s, bytes.NewReader(file), sum(file))
	testkit.Must(t, err)
	return out
}

// fetch asks as a controller does, with an empty directory for its source.
func fetch(t *testing.T, s Shelf, p release.Program) (artifact.File, error) {
	return artifact.NewCache(s.CacheDir, nil).Fetch(t.Context(), artifact.Source{Directory: t.TempDir()}, p, entryOf(p).SHA256)
}

func tree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	testkit.Must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if files[path] = ""; err != nil || d.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func TestProgramsCoverTheWayOfAnUpgrade(t *testing.T) {
	var versions []release.Versions
	for _, asked := range []string{"1.37", "1.34.1", "1.37"} {
		v, err := release.For(asked)
		testkit.Must(t, err)
		versions = append(versions, v)
	}
	programs, err := Programs(versions, []string{"amd64", "arm64"})
	testkit.Must(t, err)
	var m Manifest
	for _, p := range programs {
		m.Programs = append(m.Programs, entryOf(p))
	}
	for c, want := range map[release.Component][]string{
		release.Kubernetes: {"1.34.1", "1.35.4", "1.36.3", "1.37.2"}, release.Etcd: {"3.6.17", "3.7.4"}, release.CoreDNS: {"1.14.6"},
	} {
		if got := m.Versions(c); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", c, got, want)
		}
	}
	if want := 2 * (4*6 + 2 + 3 + 1 + len(release.CNIPlugins) + 1); len(programs) != want {
		t.Errorf("got %d programs, want %d", len(programs), want)
	}
}

func TestSameProgramsMakeTheSameFile(t *testing.T) {
	if !bytes.Equal(made(t, etcd, kubelet, runc), made(t, runc, etcd, kubelet)) {
		t.Error("the files differ")
	}
}

func TestProgramThatChangedIsNotPacked(t *testing.T) {
	files := filesOf(t, etcd)
	testkit.Must(t, os.WriteFile(files[etcd].Path, []byte(contentOf(kubelet)), 0o755))
	_, _, err := Write(t.Context(), io.Discard, files, func(Entry) {})
	testkit.WantError(t, err, "etcd is corrupt")
}

func TestBundlesShareProgramsAndOutliveEachOther(t *testing.T) {
	s := Shelf{CacheDir: t.TempDir()}
	first, second := mustImport(t, s, made(t, etcd, kubelet)), mustImport(t, s, made(t, etcd, runc))
	if !isSameFile(t, filepath.Join(first.Dir, etcd.Path()), filepath.Join(second.Dir, etcd.Path())) {
		t.Error("etcd is kept twice")
	}
	testkit.Must(t, s.Remove(t.Context(), Imported{Bundle: first.Bundle}))
	for p, want := range map[release.Program]bool{etcd: true, runc: true, kubelet: false} {
		if _, err := fetch(t, s, p); (err == nil) != want {
			t.Errorf("%s: %v", p, err)
		}
	}
	list, err := s.List()
	testkit.Must(t, err)
	if len(list) != 1 || list[0].ID() != second.SHA256[:12] || !slices.Equal(list[0].Manifest.Programs, []Entry{entryOf(etcd), entryOf(runc)}) {
		t.Errorf("got %+v", list)
	}
}

func isSameFile(t *testing.T, a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	testkit.Must(t, errors.Join(errA, errB))
	return os.SameFile(infoA, infoB)
}

func TestSecondImportOnlyRepairs(t *testing.T) {
	s, file := Shelf{CacheDir: t.TempDir()}, made(t, etcd, kubelet, runc)
	dir := mustImport(t, s, file).Dir
	whole := tree(t, s.CacheDir)
	if out := mustImport(t, s, file); !out.Again || out.Repaired != 0 {
		t.Errorf("got %+v", out)
	}
	testkit.Must(t, os.WriteFile(filepath.Join(dir, etcd.Path()), []byte(strings.ToUpper(contentOf(etcd))), 0o755))
	testkit.Must(t, os.RemoveAll(filepath.Join(dir, "runc")))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, manifestName), nil, 0o644))
	if out := mustImport(t, s, file); out.Repaired != 4 {
		t.Errorf("got %+v", out)
	}
	if diff := cmp.Diff(whole, tree(t, s.CacheDir)); diff != "" {
		t.Error(diff)
	}
}

// A member is a file of a forged bundle.
type member struct {
	tar.Header
	content string
}

func plain(name, content string) member {
	return member{*header(name, int64(len(content)), 0o755), content}
}

func program(p release.Program) member { return plain(p.Path(), contentOf(p)) }

func listing(t *testing.T, entries ...Entry) member {
	text, err := json.Marshal(Manifest{Format: 1, Slipway: "0.1.0", Programs: entries})
	testkit.Must(t, err)
	return plain(manifestName, string(text))
}

func forged(t *testing.T, trailer string, members ...member) []byte {
	var file bytes.Buffer
	packer, err := zstd.NewWriter(&file, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16))
	testkit.Must(t, err)
	archive := tar.NewWriter(packer)
	for _, m := range members {
		testkit.Must(t, archive.WriteHeader(&m.Header))
		_, err := io.WriteString(archive, m.content)
		testkit.Must(t, err)
	}
	testkit.Must(t, archive.Close())
	_, err = io.WriteString(packer, trailer)
	testkit.Must(t, errors.Join(err, packer.Close()))
	return file.Bytes()
}

func TestBadBundleChangesNothing(t *testing.T) {
	outside := t.TempDir()
	s := Shelf{CacheDir: filepath.Join(outside, "state", "artifacts")}
	mustImport(t, s, made(t, etcd))
	before := tree(t, outside)

	good, list, e := made(t, kubelet), listing(t, entryOf(kubelet)), entryOf(kubelet)
	changed := func(edit func(*Entry)) member {
		e := e
		edit(&e)
		return listing(t, e)
	}
	var many []Entry
	for i := range maxPrograms + 1 {
		many = append(many, Entry{Program: release.Program{Name: "etcd", Version: fmt.Sprint("3.6.", i), Arch: "amd64"}, Size: artifact.MaxFileSize})
	}
	link := member{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: kubelet.Path(), Linkname: outside}}
	arm := testkit.Program("arm64", "kubelet")
	for _, c := range []struct {
		want string
		file []byte
	}{
		{"it is empty", nil},
		{"not a bundle", []byte("name: demo\n")},
		{"not a bundle", forged(t, "", program(kubelet), list)},
		{"format 2, and this Slipway reads up to 1", forged(t, "", plain(manifestName, `{"format": 2, "programs": {}}`))},
		{"names no format", forged(t, "", plain(manifestName, `{}`))},
		{"manifest is not valid", forged(t, "", plain(manifestName, `{"format": 1`))},
		{"manifest is over the limit", forged(t, "", plain(manifestName, strings.Repeat(" ", 2<<20)))},
		{"lists no program", forged(t, "", listing(t))},
		{"2001 programs, over the limit", forged(t, "", listing(t, many...))},
		{"33 GiB, over the limit", forged(t, "", listing(t, many[:33]...))},
		{"1 byte to 1024 MiB", forged(t, "", changed(func(e *Entry) { e.Size = 2 << 30 }))},
		{"1 byte to 1024 MiB", forged(t, "", changed(func(e *Entry) { e.Size = -1 }))},
		{"not a version", forged(t, "", changed(func(e *Entry) { e.Version = "../../../.." }))},
		{"not a version", forged(t, "", changed(func(e *Entry) { e.Name, e.Version = "cke-node", ".." }))},
		{"no program is named", forged(t, "", changed(func(e *Entry) { e.Name = "../kubelet" }))},
		{"not supported", forged(t, "", changed(func(e *Entry) { e.Arch = ".." }))},
		{"lists " + kubelet.Path() + " twice", forged(t, "", listing(t, e, e))},
		{"holds " + kubelet.Path() + " twice", forged(t, "", list, program(kubelet), program(kubelet))},
		{"holds " + manifestName + " twice", forged(t, "", list, list)},
		{`"../../../cke.key", which its manifest does not list`, forged(t, "", list, program(kubelet), plain("../../../cke.key", "x"))},
		{"which its manifest does not list", forged(t, "", list, plain(outside+"/absolute", "x"))},
		{"not a plain file", forged(t, "", list, link)},
		{"where its manifest says", forged(t, "", list, plain(kubelet.Path(), strings.Repeat("\x00", 1<<20)))},
		{"kubelet is corrupt", forged(t, "", list, plain(kubelet.Path(), contentOf(kubelet)[:e.Size-1]+"x"))},
		{"etcd is corrupt", forged(t, "", listing(t, entryOf(etcd)), plain(etcd.Path(), strings.Repeat("x", len(contentOf(etcd)))))},
		{"is built for arm64", forged(t, "", listing(t, Entry{kubelet, int64(len(arm)), sum(arm)}), plain(kubelet.Path(), arm))},
		{"lacks " + runc.Path(), forged(t, "", listing(t, e, entryOf(runc)), program(kubelet))},
		{"more data", forged(t, "hidden", list, program(kubelet))},
		{"more data", forged(t, strings.Repeat("\x00", 1<<20), list, program(kubelet))},
		{"more data", slices.Concat(good, good)},
		{"it is damaged", slices.Concat(good, []byte("appended text"))},
		{"cut short", good[:len(good)/2]},
		{"cut short", good[:len(good)-1]},
	} {
		_, err := importFrom(t.Context(), s, bytes.NewReader(c.file), "")
		testkit.WantError(t, err, c.want)
		if diff := cmp.Diff(before, tree(t, outside)); diff != "" {
			t.Fatalf("%s: %s", c.want, diff)
		}
	}
	_, err := importFrom(t.Context(), s, bytes.NewReader(good), sum("another"))
	testkit.WantError(t, err, "its SHA-256 is "+sum(good))
	if diff := cmp.Diff(before, tree(t, outside)); diff != "" {
		t.Error(diff)
	}
}

func TestEveryCutAndEveryFlipIsNoticed(t *testing.T) {
	good := forged(t, "", listing(t, entryOf(etcd), entryOf(runc)), program(etcd), program(runc))
	verify := func(file []byte) (Manifest, error) {
		b, err := Open(t.Context(), bytes.NewReader(file))
		if err != nil {
			return Manifest{}, err
		}
		defer b.Close()
		_, err = b.Verify()
		return b.Manifest, err
	}
	want, err := verify(good)
	testkit.Must(t, err)
	for i := range good {
		if _, err := verify(good[:i]); err == nil || i >= len(zstdMagic) && !errors.Is(err, errCutShort) {
			t.Errorf("cut at %d of %d: %v", i, len(good), err)
		}
		flipped := slices.Clone(good)
		flipped[i] ^= 1
		// A few bits of zstd's framing have no bearing on the content.
		if got, err := verify(flipped); err == nil && !cmp.Equal(got, want) {
			t.Errorf("a flip in byte %d gave %+v", i, got)
		}
	}
}

func TestImportIsUnseenUntilItEndsAndHoldsOffAnother(t *testing.T) {
	waiting := make(chan struct{})
	s, file := Shelf{CacheDir: t.TempDir(), Waiting: func() { close(waiting) }}, made(t, etcd, kubelet)
	b, err := Open(t.Context(), bytes.NewReader(file))
	testkit.Must(t, err)
	defer b.Close()
	second := make(chan error)
	_, err = s.Import(t.Context(), b, "", func(e Entry) {
		if e.Program != kubelet {
			return
		}
		if _, err := fetch(t, s, etcd); err == nil {
			t.Error("etcd can be fetched from half an import")
		}
		go func() {
			out, err := importFrom(t.Context(), s, bytes.NewReader(file), "")
			if err == nil && !out.Again {
				err = errors.New("it did not find the first")
			}
			second <- err
		}()
		<-waiting
	})
	testkit.Must(t, errors.Join(err, <-second))
	_, err = fetch(t, s, etcd)
	testkit.Must(t, err)
}

func TestWhatAKilledImportLeftIsRemoved(t *testing.T) {
	s := Shelf{CacheDir: t.TempDir()}
	left := filepath.Join(artifact.BundlesDir(s.CacheDir), workName, etcd.Path())
	testkit.Must(t, os.MkdirAll(filepath.Dir(left), 0o755))
	testkit.Must(t, os.WriteFile(left, []byte("half"), 0o755))
	if list, err := s.List(); err != nil || len(list) > 0 {
		t.Errorf("got %v, %v", list, err)
	}
	mustImport(t, s, made(t, etcd))
	_, err := fetch(t, s, etcd)
	testkit.Must(t, err)
	if entries, _ := os.ReadDir(artifact.BundlesDir(s.CacheDir)); len(entries) != 1 {
		t.Errorf("got %v", entries)
	}
}

func TestImportThatCannotFitIsRefused(t *testing.T) {
	testkit.WantError(t, checkSpace(t.TempDir(), 1<<60), "free some space")
}

// The file was made by the first release with bundles, and is never to be made again.
func TestFormat1StillOpens(t *testing.T) {
	file, err := os.ReadFile("testdata/format1.bundle")
	testkit.Must(t, err)
	s := Shelf{CacheDir: t.TempDir()}
	mustImport(t, s, file)
	for _, p := range []release.Program{etcd, kubelet, runc} {
		_, err := fetch(t, s, p)
		testkit.Must(t, err)
	}
}
