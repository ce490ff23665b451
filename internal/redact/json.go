package redact

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// ScrubJSON applies scrub to each string in valid JSON, which stays valid and keeps its keys and layout.
// It also hides the strings under a secret's name, unless that is among plainKeys, and those after a secret flag in a list.
func ScrubJSON(text string, scrub func(string) string, plainKeys ...string) string {
	var clean strings.Builder
	// A status repeats most of its strings for each node.
	seen := map[string]string{}
	var key, previous string
	var outerKeys []string
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '{':
			outerKeys = append(outerKeys, key)
		case ':', ']':
			previous = ""
		case '}':
			if last := len(outerKeys) - 1; last >= 0 {
				key, outerKeys = outerKeys[last], outerKeys[:last]
			}
		case '"':
			inside := valueAt(text, at+1, `"`)
			literal := text[at:min(inside.to+1, len(text))]
			at += len(literal) - 1
			value := text[inside.from:inside.to]
			switch {
			case strings.HasPrefix(strings.TrimLeft(text[at+1:], " \t\r\n"), ":"):
				key = value
			case secretName(key) && !slices.Contains(plainKeys, key) && !isPlain(key, value), SecretAfter(previous, value):
				literal = strconv.Quote(Mark)
			default:
				if seen[literal] == "" {
					seen[literal] = scrubLiteral(literal, scrub)
				}
				literal = seen[literal]
			}
			clean.WriteString(literal)
			previous = value
			continue
		}
		clean.WriteByte(text[at])
	}
	return clean.String()
}

func scrubLiteral(literal string, scrub func(string) string) string {
	var value string
	if json.Unmarshal([]byte(literal), &value) != nil {
		return strconv.Quote(Mark)
	}
	clean := scrub(value)
	if clean == value {
		return literal
	}
	encoded, _ := json.Marshal(clean) // Any string can be.
	return string(encoded)
}
