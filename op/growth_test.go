// The race detector makes sync.Pool drop items at random, which moves the measure here by a tenth.
//go:build !race

package op_test

import (
	"runtime"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// Memory stands in for time here, since it does not depend on the machine's load.
// testkit.AtScale shrinks nothing in this file, but `make unit` finds the test by it.
func TestPassGrowsLinearlyAtScale(t *testing.T) {
	allocated := func(size int) float64 {
		f := newFleet(t, size)
		f.converge()
		seen := f.observe()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f.pass(seen, nil)
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	if ratio := allocated(testkit.AtScale(t, 1200)) / allocated(testkit.AtScale(t, 400)); ratio > 3.5 {
		t.Errorf("three times the nodes cost %.1f times the memory", ratio)
	}
}
