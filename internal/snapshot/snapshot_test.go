package snapshot

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway/internal/snapshot/snapshottest"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

type put = snapshottest.Put

func newCA(t *testing.T, id byte) string {
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	template := &x509.Certificate{SubjectKeyId: []byte{id}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testkit.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestSaysWhatItHolds(t *testing.T) {
	path := snapshottest.Write(t,
		put{Key: ClusterIDKey, Value: "ours"},
		put{Key: rootCAKey, Value: "k8s\x00\x12" + newCA(t, 1) + newCA(t, 2) + "\x1a\x00"},
		put{Key: "/registry/secrets/a/rewritten", Value: "k8s:enc:aescbc:v1:old:\x01:"},
		put{Key: "/registry/secrets/a/rewritten", Value: "k8s:enc:aescbc:v1:new:\xff:"},
		put{Key: "/registry/secrets/a/of-cke", Value: "k8s:enc:aescbc:v1:2026-01-02T03:04:05Z:\x02:"},
		put{Key: "/registry/secrets/a/deleted", Value: "k8s:enc:aescbc:v1:older:\x03"},
		put{Key: "/registry/secrets/a/deleted"},
	)
	testkit.Must(t, os.Chmod(path, 0o400))
	got, err := Verify(t.Context(), path)
	testkit.Must(t, err)
	content, err := os.ReadFile(path)
	testkit.Must(t, err)
	want := Info{
		Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256(content)), Revision: 8, EtcdVersion: "3.6",
		ClusterID: "ours", CAKeyIDs: []string{"01", "02"}, EncryptionKeys: []string{"2026-01-02T03:04:05Z", "new"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRefusesWhatIsNotSound(t *testing.T) {
	path := snapshottest.Write(t, put{Key: "a", Value: strings.Repeat("v", 50_000)})
	sound, err := os.ReadFile(path)
	testkit.Must(t, err)
	database, page := sound[:len(sound)-sha256.Size], os.Getpagesize()
	flipped := slices.Clone(sound)
	flipped[len(flipped)/2]++
	for name, bad := range map[string]struct {
		content []byte
		want    error
	}{
		"empty":               {nil, ErrEmpty},
		"text":                {[]byte("name: demo\n"), ErrNotSnapshot},
		"zeros":               {snapshottest.WithDigest(make([]byte, 1<<16)), ErrNotSnapshot},
		"cut":                 {sound[:len(sound)/2], ErrTruncated},
		"without its digest":  {database, ErrTruncated},
		"cut, then summed":    {snapshottest.WithDigest(database[:3*page]), ErrTruncated},
		"flipped":             {flipped, ErrDamaged},
		"garbled at a member": {snapshottest.WithDigest(slices.Concat(database[:2*page], bytes.Repeat([]byte{0xee}, len(database)-2*page))), ErrDamaged},
		"another's database":  {snapshottest.WithDigest(bytes.ReplaceAll(database, []byte("meta"), []byte("mete"))), ErrNotSnapshot},
	} {
		testkit.Must(t, os.WriteFile(path, bad.content, 0o600))
		if _, err := Verify(t.Context(), path); !errors.Is(err, bad.want) {
			t.Errorf("%s: got %v, want %v", name, err, bad.want)
		}
	}
}

func TestKnowsItsOwner(t *testing.T) {
	ca := newCA(t, 1)
	for _, c := range []struct {
		info Info
		ours bool
	}{
		{Info{ClusterID: "ours", CAKeyIDs: []string{"09"}}, true},
		{Info{ClusterID: "theirs", CAKeyIDs: []string{"01"}}, false},
		{Info{CAKeyIDs: []string{"09", "01"}}, true},
		{Info{CAKeyIDs: []string{"09"}}, false},
		{Info{}, false},
	} {
		if err := c.info.CheckOwner("ours", ca); (err == nil) != c.ours {
			t.Errorf("%+v: %v", c.info, err)
		}
	}
}
