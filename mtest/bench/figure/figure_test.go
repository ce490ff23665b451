package figure

import (
	"strings"
	"testing"
)

func TestTargets(t *testing.T) {
	odd, even, none, zero := Series{Runs: []float64{9, 1, 2}}, Series{Runs: []float64{5, 100, 3, 1}}, Series{}, Series{Runs: []float64{0}}
	for name, c := range map[string]struct {
		check  Check
		missed bool
	}{
		"on the upper limit":    {Of("", odd).AtMost(2), false},
		"above it":              {Of("", even).AtMost(3.9), true},
		"on the lower limit":    {Ratio("", even, odd).AtLeast(2), false},
		"below it":              {Ratio("", even, odd).AtLeast(2.1), true},
		"no runs, upper limit":  {Of("", none).AtMost(1), true},
		"no runs, lower limit":  {Ratio("", odd, none).AtLeast(1), true},
		"a baseline of nothing": {Ratio("", odd, zero).AtLeast(1), true},
	} {
		if c.check.Missed != c.missed {
			t.Errorf("%s: %+v", name, c.check)
		}
	}
}

func TestReport(t *testing.T) {
	ours, theirs := Series{"ours", "s", []float64{30, 20, 25}}, Series{"theirs", "s", []float64{100}}
	var out strings.Builder
	missed, err := Report(&out, []Check{Ratio("build", theirs, ours).AtLeast(5), Of("time", ours).AtMost(25), Of("theirs", theirs)})
	want := `theirs: 100 s (runs: 100)
ours: 25 s (runs: 30, 20, 25)

WORK    MEASURED  TARGET        RESULT
build   4 ×       at least 5 ×  MISSED
time    25 s      at most 25 s  met
theirs  100 s     none          -
`
	if missed != 1 || err != nil || out.String() != want {
		t.Errorf("missed %d, error %v, printed:\n%s", missed, err, &out)
	}
}
