package storefile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

var sampleKey = Key{Secret: bytes.Repeat([]byte{1}, 32), Fingerprint: "one"}

func sealedSample(t *testing.T) (*Copy, Label, []byte) {
	c, _ := sample(t)
	label := Label{ClusterID: "c", Epoch: 2, Revision: 9, Time: c.Time, Mark: Mark{Written: 7, Keys: 2}, KeyFingerprint: sampleKey.Fingerprint}
	sealed, err := Seal(c, label, sampleKey)
	testkit.Must(t, err)
	return c, label, sealed
}

func TestUnsealsOnlyWithItsKey(t *testing.T) {
	want, label, sealed := sealedSample(t)
	got, proven, err := Unseal(bytes.NewReader(sealed), sampleKey)
	testkit.Must(t, err)
	told, err := CheckSealed(bytes.NewReader(sealed))
	testkit.Must(t, err)
	if diff := cmp.Diff(want, got) + cmp.Diff(label, proven) + cmp.Diff(label, told); diff != "" {
		t.Error(diff)
	}
	other := bytes.Repeat([]byte{2}, 32)
	for fingerprint, want := range map[string]error{"two": ErrWrongKey, "one": ErrDamaged} {
		if _, _, err := Unseal(bytes.NewReader(sealed), Key{other, fingerprint}); !errors.Is(err, want) {
			t.Errorf("another key, called %s: %v", fingerprint, err)
		}
	}
}

func TestFindsDamageWithoutTheKey(t *testing.T) {
	_, _, sealed := sealedSample(t)
	for i := range sealed {
		flipped := bytes.Clone(sealed)
		flipped[i] ^= 1
		for _, bad := range [][]byte{sealed[:i], flipped} {
			if _, err := CheckSealed(bytes.NewReader(bad)); !errors.Is(err, ErrDamaged) {
				t.Fatalf("at byte %d: %v", i, err)
			}
		}
	}
	_, err := CheckSealed(strings.NewReader(sealedSignature + "2\n"))
	testkit.WantError(t, err, "use a newer Slipway")
}

func TestSealCoversTheLabel(t *testing.T) {
	_, _, sealed := sealedSample(t)
	parts := bytes.SplitAfterN(sealed, []byte("\n"), 4)
	parts[1] = bytes.Replace(parts[1], []byte(`"epoch":2`), []byte(`"epoch":3`), 1)
	parts[2] = fmt.Appendf(nil, "%s%x\n", sumMark, sha256.Sum256(slices.Concat(parts[0], parts[1], parts[3])))
	_, _, err := Unseal(bytes.NewReader(slices.Concat(parts...)), sampleKey)
	testkit.WantError(t, err, "altered")
}
