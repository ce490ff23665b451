package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/smoke"
)

func TestSmokePageOfALargeClusterIsShort(t *testing.T) {
	var report smoke.Report
	for i := range 5000 {
		n := smoke.NodeReport{Name: fmt.Sprintf("w%d", i)}
		for _, check := range smoke.NodeChecks {
			r := smoke.Result{Check: check, Status: smoke.Passed}
			if i < 100 {
				r.Status, r.Reason = smoke.NotRun, "it is cordoned"
			} else if i >= 4975 && check == smoke.DNS {
				r.Status, r.Reason, r.Remedy = smoke.Failed, "no\x1b[2J answer", "mend it"
			}
			n.Checks = append(n.Checks, r)
		}
		report.Nodes = append(report.Nodes, n)
	}
	text := smokePage(&report).String()
	for _, want := range []string{
		"DNS\nw4975 ", "4875 of 5000 nodes passed every check", "! w0: not tested: it is cordoned", "✗ w4975: dns: no",
		"remedy: mend it\n✗ and 5 more", "The smoke test failed, on 5000 nodes", "25 failed, 700 not run",
	} {
		if strings.Count(text, want) != 1 {
			t.Errorf("want %q once", want)
		}
	}
	if t.Failed() || strings.Count(text, "\n") > 100 || strings.Contains(text, "\x1b") {
		t.Errorf("got:\n%s", text)
	}
}
