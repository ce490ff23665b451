package queue

import (
	"cmp"
	"strings"

	"github.com/slipway-k8s/slipway/internal/command"
	"github.com/slipway-k8s/slipway/internal/observed"
)

// lead introduces what a check printed, which may be anything. Only this file reads a command's output, so that
// WithoutOutput finds every quote. Entries and records keep their reasons, so a lead stays listed once it is released.
type lead string

const (
	itSays           lead = " (it says: "
	bootCheckPrinted lead = "boot_check_command printed: "
	checkPrinted     lead = "the health check printed: "
	checkSays        lead = "the health check says: "
	checkStillSays   lead = "the health check still says: "
)

var leads = []lead{itSays, bootCheckPrinted, checkPrinted, checkSays, checkStillSays}

func (l lead) quote(v observed.Verdict) string { return string(l) + cmp.Or(v.Output, "nothing") }

// aside is empty if the check printed nothing.
func aside(v observed.Verdict) string {
	if v.Output == "" {
		return ""
	}
	return itSays.quote(v) + ")"
}

// noteOutput adds a line below the first of the operation's record.
func noteOutput(note func(string), c command.Command, result command.Result) {
	if result.Output != "" {
		note(c.Argv[0] + " printed: " + result.Output)
	}
}

// WithoutOutput ends a message where it first quotes a check, since the end of a quote cannot be told.
func WithoutOutput(text string) string {
	for _, l := range leads {
		before, _, found := strings.Cut(text, string(l))
		if text = before; found && l != itSays {
			text += string(l) + "(hidden)"
		}
	}
	return text
}
