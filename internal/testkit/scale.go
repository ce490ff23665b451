package testkit

import (
	"strings"
	"testing"
)

// AtScale returns a number of nodes, or a tenth of it under the race detector, which makes work on a fleet
// many times slower. `make unit` finds such a test by its name, and runs it again without the detector.
func AtScale(t *testing.T, nodes int) int {
	t.Helper()
	if test, _, _ := strings.Cut(t.Name(), "/"); !strings.HasSuffix(test, "AtScale") {
		t.Fatal("this test would never run at its full size: end its name in AtScale")
	}
	return nodes / scaleDivisor
}
