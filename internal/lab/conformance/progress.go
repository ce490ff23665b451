package conformance

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"
)

const blockEnd = "------------------------------"

var (
	// verdictLine has no word for a test that passed.
	verdictLine = regexp.MustCompile(`^• (?:\[(FAILED|PANICKED|TIMEDOUT)\] )?\[[0-9.]+ seconds\]$`)
	// decoration is what ginkgo adds to a name: the part that failed, and the labels.
	decoration = regexp.MustCompile(`(?:TOP-LEVEL )?\[(?:It|(?:Just)?(?:Before|After)Each|DeferCleanup \(Each\))\] | \[[^\[]*\]$`)
)

// A follower takes each result from ginkgo's verbose output, since the report comes only at the end.
// The suite's own --progress-report-url posts no results: previewing its tests drops the hook that would.
type follower struct {
	run   *run
	batch batch
	began time.Time
	ended int

	partial []byte
	// name and result are the present block's. Which comes first depends on whether tests run side by side.
	name   string
	result state
}

func (r *run) follow(b batch) *follower { return &follower{run: r, batch: b, began: time.Now()} }

func (f *follower) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		if f.partial = append(f.partial, line...); bytes.HasSuffix(line, []byte("\n")) {
			f.read(strings.TrimSuffix(string(f.partial), "\n"))
			f.partial = f.partial[:0]
		}
	}
	return len(data), nil
}

func (f *follower) read(line string) {
	switch verdict := verdictLine.FindStringSubmatch(line); {
	case line == blockEnd:
		f.name, f.result = "", notRun
	case verdict != nil && verdict[1] == "":
		f.result = passed
	case verdict != nil:
		f.result = failed
	case f.name == "" && !strings.HasPrefix(line, " "): // What a test prints is indented.
		if name := decoration.ReplaceAllString(line, ""); slices.Contains(f.batch.tests, name) {
			f.name = name
		}
	}
	if f.name == "" || f.result == notRun {
		return
	}
	f.ended++
	f.run.say("%7s %3d/%d %s %s", time.Since(f.began).Round(time.Second), f.ended, len(f.batch.tests), f.result, f.name)
	if err := f.run.results.record(map[string]outcome{f.name: {State: f.result}}); err != nil {
		f.run.say("warning: %v", err)
	}
	f.name, f.result = "", notRun
}
