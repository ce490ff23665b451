package metrics

import (
	"maps"
	"strings"
	"testing"
)

const page = `# HELP cke_leader Whether it leads.
cke_leader 0
cke_condition{reason="no answer"} 1.5e+03
`

func TestParseKeepsZerosAndLabels(t *testing.T) {
	got, err := Parse([]byte(page), "cke_leader")
	if want := (Values{"cke_leader": 0, `cke_condition{reason="no answer"}`: 1500}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestParseNamesWhatIsMissingOrBroken(t *testing.T) {
	for text, want := range map[string]string{
		page:                          "go_goroutines is missing",
		page + "go_goroutines many\n": `the line "go_goroutines many\n"`,
	} {
		if _, err := Parse([]byte(text), "go_goroutines"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
