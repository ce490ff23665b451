package queue

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestEveryQuoteIsWithheld(t *testing.T) {
	source, err := os.ReadFile("quote.go")
	testkit.Must(t, err)
	if declared := strings.Count(string(source), ` lead = "`); declared != len(leads) {
		t.Errorf("%d leads are declared, and %d listed", declared, len(leads))
	}
	for _, outer := range leads {
		want := "before " + string(outer) + "(hidden)"
		if outer == itSays {
			want = "before "
		}
		// The output may itself look like a message.
		for _, inner := range leads {
			text := "before " + outer.quote(observed.Verdict{Output: "hush)\n" + string(inner) + "hush"})
			if got := WithoutOutput(text); got != want {
				t.Errorf("%q became %q, want %q", text, got, want)
			}
		}
	}
}

func TestOutputIsReadInOnePlace(t *testing.T) {
	files, err := filepath.Glob("*.go")
	testkit.Must(t, err)
	reads := regexp.MustCompile(`.*\.(Output|Stdout)\b.*`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		testkit.Must(t, err)
		if line := reads.Find(source); line != nil && !strings.HasPrefix(file, "quote") {
			t.Errorf("%s must quote through quote.go, or the dashboard would show the output: %s", file, line)
		}
	}
}
