package lab

import (
	"strings"
	"testing"
)

func TestSystemsAreChosenByHost(t *testing.T) {
	t.Setenv("CKE_CACHE_DIR", "/cache")
	o := Options{Name: "a", Binary: "cke-lab", ControlPlanes: 1, Workers: 2, Spare: 1, Debian12: []string{"cp1", "w1"}, OwnContainerd: []string{"w1", "w2"}}
	l, err := describe(o)
	if err != nil {
		t.Fatal(err)
	}
	for host, want := range map[string]string{"cp1": "Debian 12", "w1": "Debian 12 with containerd", "w2": "Debian 13 with containerd", "s1": "Debian 13"} {
		if got := l.images[host].String(); got != want {
			t.Errorf("%s gets %s, not %s", host, got, want)
		}
	}

	o.Debian12, o.OwnContainerd = []string{"cp2"}, []string{"w3"}
	_, err = describe(o)
	for _, want := range []string{`--debian12: lab "a" has no host "cp2"`, `--own-containerd: lab "a" has no host "w3"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error does not say %s: %v", want, err)
		}
	}
}
