package static

import (
	"os"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestInstancesAreConfinedAsTheDefaultIs(t *testing.T) {
	ownLines := regexp.MustCompile(`(?m)^(#|(Description|Environment|EnvironmentFile|ExecStart|StateDirectory)=).*\n`)
	settings := func(unit string) string {
		text, err := os.ReadFile(unit)
		if err != nil {
			t.Fatal(err)
		}
		return ownLines.ReplaceAllString(string(text), "")
	}
	if diff := cmp.Diff(settings("cke.service"), settings("cke@.service")); diff != "" {
		t.Error(diff)
	}
}
