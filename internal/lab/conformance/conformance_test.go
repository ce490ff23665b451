package conformance

import (
	"encoding/xml"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestOnlyTestsThatEndedByThemselvesHaveOutcomes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.json")
	testkit.Must(t, os.WriteFile(path, []byte(`[{"SpecReports": [
		{"LeafNodeType": "SynchronizedBeforeSuite", "State": "passed"},
		{"LeafNodeType": "It", "ContainerHierarchyTexts": ["a", "b"], "LeafNodeText": "passes", "State": "passed", "RunTime": 1500000000},
		{"LeafNodeType": "It", "LeafNodeText": "fails", "State": "failed", "Failure": {"Message": "why"}},
		{"LeafNodeType": "It", "LeafNodeText": "hangs", "State": "timedout"},
		{"LeafNodeType": "It", "LeafNodeText": "skips itself", "State": "skipped", "Failure": {"Message": "needs two nodes"}},
		{"LeafNodeType": "It", "LeafNodeText": "not asked for", "State": "skipped"},
		{"LeafNodeType": "It", "LeafNodeText": "cut off", "State": "interrupted", "Failure": {"Message": "by user"}}
	]}]`), 0o600))
	got, err := readReport(path)
	testkit.Must(t, err)
	want := map[string]outcome{
		"a b passes":   {State: passed, Seconds: 1.5},
		"fails":        {State: failed, Message: "why"},
		"hangs":        {State: failed},
		"skips itself": {State: skipped, Message: "needs two nodes"},
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBatchesPickExactlyTheirTests(t *testing.T) {
	tests := []string{"[a] one (x)", "[a] two [Serial]", "[a] three [Disruptive]", "[b] four"}
	got := batches(tests, 8)
	if len(got) != 2 || got[0].parallel != 2 || got[1].parallel != 1 || !slices.Equal(got[1].tests, tests[1:3]) {
		t.Fatalf("got %+v", got)
	}
	focus := regexp.MustCompile(got[0].focus())
	for name, want := range map[string]bool{tests[0]: true, tests[3]: true, tests[1]: false, "[b] four more": false, "a one x": false} {
		if focus.MatchString("Kubernetes e2e suite "+name) != want {
			t.Errorf("%q: want a match to be %t", name, want)
		}
	}
	if only := batches(tests[1:2], 8); len(only) != 1 {
		t.Errorf("an empty batch would run: %+v", only)
	}
}

func TestAKilledRunIsResumedAndRetriesShow(t *testing.T) {
	path := filepath.Join(t.TempDir(), resultsFile)
	all := []string{"steady", "flaky", "broken <&>", "shy", "late"}
	first := &run{Options: Options{Out: io.Discard}, results: newResults(path, "1", "old")}
	printed := strings.Join([]string{
		"steady [Conformance]\nfile.go:1\n  late [Conformance]\n• [1.500 seconds]",
		"• [FAILED] [2.000 seconds]\n[It] flaky [sig-node, Conformance]\nfile.go:2",
		"• [1.000 seconds]\nanother [Conformance]",
		"shy [Conformance]\nS [SKIPPED] [0.100 seconds]\n[It] shy [Conformance]",
		"• [INTERRUPTED] [3.000 seconds]\n[It] late [Conformance]",
		"• [1.000 seconds]\n",
	}, "\n"+blockEnd+"\n")
	_, err := io.Copy(first.follow(batch{tests: all}), iotest.OneByteReader(strings.NewReader(printed)))
	testkit.Must(t, err)

	second := newResults(path, "2", "new")
	testkit.Must(t, second.load())
	if due := second.notPassed(all); !slices.Equal(due, all[1:]) {
		t.Fatalf("the next run would do %q", due)
	}
	testkit.Must(t, second.record(map[string]outcome{"broken <&>": {State: failed}}))
	testkit.Must(t, second.record(map[string]outcome{
		"flaky": {State: passed, Seconds: 1}, "broken <&>": {State: failed, Seconds: 2, Message: "no \"pod\""}, "shy": {State: skipped, Message: "needs more"},
	}))
	testkit.Must(t, second.record(map[string]outcome{"broken <&>": {State: failed}}))
	want := `passed at try 2: flaky
failed: broken <&>
skipped: shy
2 of 5 passed; 1 failed, 1 skipped, 1 not run.
The results come from 2 builds of Slipway.
`
	if got := second.summary(all); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}

	report := filepath.Join(t.TempDir(), junitFile)
	testkit.Must(t, second.writeJUnit(report, all))
	data, err := os.ReadFile(report)
	testkit.Must(t, err)
	var suite junitSuite
	testkit.Must(t, xml.Unmarshal(data, &suite))
	if broken := suite.Cases[2]; suite.Tests != 5 || suite.Failures != 1 || suite.Skipped != 2 || broken.Name != all[2] || broken.Failure.Message != `no "pod"` {
		t.Errorf("the report is:\n%s", data)
	}
}

func TestDamagedResultsAreRefused(t *testing.T) {
	for _, content := range []string{"", "null", `{"a": `} {
		path := filepath.Join(t.TempDir(), resultsFile)
		testkit.Must(t, os.WriteFile(path, []byte(content), 0o600))
		if err := newResults(path, "1", "b").load(); err == nil || !strings.Contains(err.Error(), "--fresh") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}
