package dashboard

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/slipway-k8s/slipway/internal/cli/logging"
	"github.com/slipway-k8s/slipway/op/queue"
)

const (
	// longestText bounds what another program's words add to the view.
	longestText = 600
	// namesListed is how many of a fleet's nodes a sentence names.
	namesListed = 3
)

// shown makes a message fit for the page. Passwords are hidden before the cut, which could make them unrecognisable.
func shown(text string) string {
	if text = queue.WithoutOutput(text); len(text) <= longestText {
		return text
	}
	text = logging.HidePasswords(text)
	return strings.ToValidUTF8(text[:min(len(text), longestText)], "") + "…"
}

// number writes 5000 as 5,000.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return number(n) + " " + many
}

func fraction(part, whole int) string { return number(part) + " of " + number(whole) }

// some lists the first few names.
func some(names []string) string {
	if len(names) <= namesListed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %s more", strings.Join(names[:namesListed], ", "), number(len(names)-namesListed))
}

// joined leaves out the parts that are empty.
func joined(separator string, parts ...string) string {
	var text string
	for _, part := range parts {
		if text != "" && part != "" {
			text += separator
		}
		text += part
	}
	return text
}

func capital(word string) string {
	if word == "" || word[0] < 'a' || word[0] > 'z' {
		return word
	}
	return strings.ToUpper(word[:1]) + word[1:]
}

// lower fits a label into a sentence.
func lower(label string) string {
	if label == "" || label[0] < 'A' || label[0] > 'Z' {
		return label
	}
	return strings.ToLower(label[:1]) + label[1:]
}
