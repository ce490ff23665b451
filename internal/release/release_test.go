package release

import (
	"strings"
	"testing"
)

func TestFor(t *testing.T) {
	for asked, want := range map[string][2]string{
		"":        {"1.37.2", "3.7.4"},
		"1.34":    {"1.34.3", "3.6.17"},
		"1.35":    {"1.35.4", "3.6.17"},
		"1.35.9":  {"1.35.9", "3.6.17"},
		"v1.36.0": {"1.36.0", "3.6.17"},
	} {
		v, err := For(asked)
		if got := [2]string{v.Kubernetes, v.Etcd}; err != nil || got != want {
			t.Errorf("For(%q) = %v, %v; want %v", asked, got, err, want)
		}
	}
}

func TestForRefuses(t *testing.T) {
	for asked, want := range map[string]string{
		"1.33":        "choose one of 1.34, 1.35, 1.36, 1.37",
		"1.3":         "choose one of",
		"1.38.0":      "choose one of",
		"latest":      "not a Kubernetes version",
		"1.35.04":     "not a Kubernetes version",
		"1.35.1/../x": "not a Kubernetes version",
		"1.35.1\n":    "not a Kubernetes version",
	} {
		if _, err := For(asked); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("For(%q): got %v, want %q", asked, err, want)
		}
	}
}

func TestProgram(t *testing.T) {
	v := Versions{Kubernetes: "1", Etcd: "2", Containerd: "3", Runc: "4", CNI: "5", CoreDNS: "6"}
	for _, want := range []string{"kubelet/1/arm64", "etcd/2/arm64", "ctr/3/arm64", "runc/4/arm64", "host-local/5/arm64", "coredns/6/arm64", "vim//arm64"} {
		name, _, _ := strings.Cut(want, "/")
		if got := v.Program(name, "arm64").String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
