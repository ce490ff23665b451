package backup

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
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

	"github.com/slipway-k8s/slipway/internal/snapshot"
	"github.com/slipway-k8s/slipway/internal/snapshot/snapshottest"
	"github.com/slipway-k8s/slipway/internal/storefile"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

const login = "the login to Vault"

var (
	sampleKey   = storefile.Key{Secret: bytes.Repeat([]byte{1}, 32), Fingerprint: "one"}
	sampleStore = &storefile.Copy{Entries: []storefile.Entry{{Key: []byte("vault"), Value: []byte(login)}}}
)

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	return content
}

func written(t *testing.T, etcd []byte) []byte {
	info := snapshot.Info{Size: int64(len(etcd)), SHA256: fmt.Sprintf("%x", sha256.Sum256(etcd))}
	var file bytes.Buffer
	testkit.Must(t, Write(&file, Contents{Manifest{Cluster: "demo", Snapshot: info}, sampleStore}, bytes.NewReader(etcd), sampleKey))
	return file.Bytes()
}

func TestUnpacksAllThatWasWritten(t *testing.T) {
	etcd, err := os.ReadFile(snapshottest.Write(t, snapshottest.Put{Key: "a", Value: string(noise(3 * frameSize))}))
	testkit.Must(t, err)
	path := filepath.Join(t.TempDir(), "snapshot")
	got, err := Unpack(t.Context(), bytes.NewReader(written(t, etcd)), sampleKey, path)
	testkit.Must(t, err)
	unpacked, err := os.ReadFile(path)
	testkit.Must(t, err)
	if diff := cmp.Diff(sampleStore, got.Store); diff != "" || got.Cluster != "demo" || !bytes.Equal(unpacked, etcd) {
		t.Errorf("got %+v and %d bytes of %d: %s", got.Manifest, len(unpacked), len(etcd), diff)
	}

	testkit.Must(t, os.Remove(path))
	_, err = Unpack(t.Context(), bytes.NewReader(written(t, []byte("no database"))), sampleKey, path)
	if _, left := os.Stat(path); !errors.Is(err, snapshot.ErrNotSnapshot) || !errors.Is(left, fs.ErrNotExist) {
		t.Errorf("got %v, and then %v", err, left)
	}
}

func TestRefusesEveryCutAndFlip(t *testing.T) {
	file := written(t, []byte("etcd"))
	for i := range file {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1
		for _, bad := range [][]byte{file[:i], flipped} {
			_, withKey := Read(bytes.NewReader(bad), sampleKey, io.Discard)
			_, without := Check(bytes.NewReader(bad))
			if withKey == nil || without == nil || 0 < len(bad) && len(bad) < len(file) && !errors.Is(withKey, ErrTruncated) {
				t.Fatalf("at byte %d of %d: %v; %v", i, len(bad), withKey, without)
			}
		}
	}
}

func TestANewChecksumHidesNoChange(t *testing.T) {
	file := written(t, noise(3*frameSize))
	lines := bytes.SplitAfterN(file[:len(file)-sha256.Size], []byte("\n"), 3)
	head, body, frame := slices.Concat(lines[0], lines[1]), lines[2], 4+frameSize+tagSize
	for name, changed := range map[string][]byte{
		"manifest": slices.Concat(bytes.Replace(head, []byte("demo"), []byte("prod"), 1), body),
		"order":    slices.Concat(head, body[:frame], body[2*frame:3*frame], body[frame:2*frame], body[3*frame:]),
		"dropped":  slices.Concat(head, body[:frame], body[2*frame:]),
	} {
		changed = snapshottest.WithDigest(changed)
		_, err := Check(bytes.NewReader(changed))
		testkit.Must(t, err)
		if _, err := Read(bytes.NewReader(changed), sampleKey, io.Discard); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSaysWhyAFileIsRefused(t *testing.T) {
	file := string(written(t, []byte("etcd")))
	for content, why := range map[string]string{
		"":                                     "empty",
		"name: demo\n":                         "not a backup",
		file + "\n":                            "goes on after",
		strings.ReplaceAll(file, "\n", "\r\n"): "copied as text",
		Signature + "2\n\x00":                  "use a newer Slipway",
		Signature + strings.Repeat("1", 2<<20): "no end",
		strings.Replace(file, `"one"`, `"two"`, 1): "another key file",
	} {
		_, err := Read(strings.NewReader(content), sampleKey, io.Discard)
		testkit.WantError(t, err, why)
	}
}
