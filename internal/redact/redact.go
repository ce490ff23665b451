// Package redact takes known secrets out of text that another program wrote, before it is logged or stored.
//
// It finds a secret as it is, quoted, in base64 and percent-encoded, and each line of one that has several.
// It cannot find a part of a line, or a secret that was changed in any other way.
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

func forms(secret string) []string {
	if len(strings.TrimSpace(secret)) < shortest {
		return nil
	}
	inGo := strconv.Quote(secret)
	inJSON, _ := json.Marshal(secret) // Any string can be.
	all := []string{
		inGo[1 : len(inGo)-1], string(inJSON[1 : len(inJSON)-1]),
		base64.StdEncoding.EncodeToString([]byte(secret)), url.QueryEscape(secret), url.PathEscape(secret),
	}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= shortest {
			all = append(all, line)
		}
	}
	return all
}
