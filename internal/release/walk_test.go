package release

import (
	"strings"
	"testing"
)

func TestWalk(t *testing.T) {
	for _, tc := range []struct{ name, from, etcd, to, want string }{
		{"a patch", "1.35.4", "3.6.17", "1.35.9", "1.35.9/3.6.17"},
		{"three minors", "1.34.3", "3.6.17", "1.37.0", "1.35.4/3.6.17 1.36.3/3.6.17 1.36.3/3.7.4 1.37.0/3.7.4"},
		{"etcd below its floor", "1.36.1", "3.6.10", "1.37", "1.36.1/3.6.17 1.36.1/3.7.4 1.37.2/3.7.4"},
		{"etcd at its floor", "1.36.1", "3.6.11", "1.37", "1.36.1/3.7.4 1.37.2/3.7.4"},
		{"etcd two minors behind", "1.36.3", "3.5.21", "1.37", "1.36.3/3.5.32 1.36.3/3.6.17 1.36.3/3.7.4 1.37.2/3.7.4"},
		{"etcd ahead", "1.36.3", "3.7.4", "1.36.5", "1.36.5/3.7.4"},
		{"a minor that is not known", "1.32.1", "3.5.32", "1.34", "the way from 1.32.1 leads through 1.33"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			to, err := For(tc.to)
			if err != nil {
				t.Fatal(err)
			}
			steps, err := Walk(Versions{Kubernetes: tc.from, Etcd: tc.etcd}, to)
			var got []string
			for _, s := range steps {
				got = append(got, s.Kubernetes+"/"+s.Etcd)
			}
			if strings.Join(got, " ") != tc.want && (err == nil || !strings.HasPrefix(err.Error(), tc.want)) {
				t.Errorf("got %v and %v, want %s", got, err, tc.want)
			}
		})
	}
}
