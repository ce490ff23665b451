// Package redact takes known secrets out of text that another program wrote, before it is logged or stored.
//
// Hide finds a secret, and each line of one, as it is, quoted, in base64 and percent-encoded.
// It cannot find a part of a line, or a secret that was changed in any other way.
// A Scrubber, for text that is handed to strangers, also finds parts of random words, and guesses at unknown secrets.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Mark stands where a secret was.
const Mark = "(hidden)"

// shortest spares values such as "1" and "false", whose hiding would garble every message and so give them away.
const shortest = 6

// Hide replaces each of the secrets in text, unless it has fewer than six bytes.
func Hide(text string, secrets ...string) string {
	var found []string
	for _, secret := range secrets {
		for _, form := range forms(secret) {
			if strings.Contains(text, form) {
				found = append(found, form)
			}
		}
	}
	// The longest goes first, or one secret that begins another would leave the other's end.
	slices.SortFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range found {
		pairs = append(pairs, form, Mark)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// HideTail is Hide for text that has lost its start, and so may begin with the end of a secret.
func HideTail(text string, secrets ...string) string {
	cut := 0
	for _, secret := range secrets {
		for _, form := range forms(secret) {
			for n := min(len(form), len(text)); n > cut; n-- {
				if strings.HasSuffix(form, text[:n]) {
					cut = n
				}
			}
		}
	}
	if cut == 0 {
		return Hide(text, secrets...)
	}
	return Mark + Hide(text[cut:], secrets...)
}

func forms(secret string) (all []string) {
	if len(strings.TrimSpace(secret)) >= shortest {
		all = encodings(secret)
	}
	// A program that reads a password from a file drops the line end before it encodes the rest.
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= shortest {
			all = append(append(all, line), encodings(line)...)
		}
	}
	return all
}

func encodings(text string) []string {
	inGo := strconv.Quote(text)
	inJSON, _ := json.Marshal(text) // Any string can be.
	return []string{
		inGo[1 : len(inGo)-1], string(inJSON[1 : len(inJSON)-1]),
		base64.StdEncoding.EncodeToString([]byte(text)), url.QueryEscape(text), url.PathEscape(text),
	}
}
