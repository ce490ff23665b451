package agent

import (
	"net/netip"
	"testing"
)

func TestLinkOf(t *testing.T) {
	var assigned []netip.Prefix
	for _, text := range []string{"10.9.9.9/8", "10.0.0.4/24", "10.0.0.5/24", "10.0.0.6/32", "fd00::4/64", "fd00::5/64"} {
		assigned = append(assigned, netip.MustParsePrefix(text))
	}
	for address, want := range map[string]string{
		"10.0.0.4": "10.0.0.4/24", "10.0.0.5": "10.0.0.4/24", "10.0.0.6": "10.0.0.6/32", "fd00::5": "fd00::5/64", "10.0.0.7": "invalid Prefix",
	} {
		if got := linkOf(address, assigned).String(); got != want {
			t.Errorf("the link of %s is %s, want %s", address, got, want)
		}
	}
}
