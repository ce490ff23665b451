package restore

import (
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/release"
)

func TestCheckVersions(t *testing.T) {
	for _, c := range []struct {
		kubernetes, etcd string
		warns, refuses   bool
	}{
		{"", "", false, false},
		{"1.36.9", "3.6", false, false},
		{"1.35.4", "3.5", false, false},
		{"1.34.3", "3.6", true, false},
		{"1.37.0", "3.6", false, true},
		{"", "3.7", false, true},
	} {
		warning, err := CheckVersions(release.Versions{Kubernetes: "1.36.3", Etcd: "3.6.17"}, c.kubernetes, c.etcd)
		if (warning != "") != c.warns || (err != nil) != c.refuses {
			t.Errorf("%+v: %q, %v", c, warning, err)
		}
	}
}

func TestRevisionsRiseUnderAClockThatWentBack(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	first := NextRevision(now, 12345)
	if second := NextRevision(now.Add(-time.Hour), first); first < 1e15 || second < first+1e9 {
		t.Errorf("got %d, then %d", first, second)
	}
}
