package redact

import (
	"iter"
	"regexp"
	"slices"
	"strings"
)

// Suspects returns the parts of text that look like secrets. Once learnt, they are also found where nothing marks them.
func Suspects(text string) (parts []string) {
	for _, at := range suspects(text) {
		parts = append(parts, text[at.from:at.to])
	}
	return parts
}

func suspects(text string) (found []span) {
	return slices.Concat(privateKeys(text), encodedBytes(text), webTokens(text), urlLogins(text), namedValues(text))
}

const (
	keyLabel = "PRIVATE KEY-----"
	// longestKey leaves room for a log's prefix on each line.
	longestKey = 16 << 10
)

// privateKeys finds PEM blocks. Of one that has lost an end, encodedBytes finds the whole lines, and this the short last one.
func privateKeys(text string) (found []span) {
	body, previous := -1, 0
	for at := range occurrences(text, keyLabel) {
		label := max(previous, previous+strings.LastIndex(text[previous:at], "-----"))
		previous = at + len(keyLabel)
		switch {
		case strings.HasPrefix(text[label:], "-----BEGIN"):
			body = previous
			continue
		case body >= 0 && label-body <= longestKey:
			found = append(found, span{body, label})
		default:
			if end := strings.LastIndexByte(text[max(label-200, 0):label], '\n'); end >= 0 {
				end += max(label-200, 0)
				start := end
				for start > 0 && (inBase64(text[start-1]) || text[start-1] == '=') {
					start--
				}
				found = append(found, span{start, end})
			}
		}
		body = -1
	}
	return slices.DeleteFunc(found, func(at span) bool { return at.from >= at.to })
}

// encodedBytes finds base64 of 30 bytes or more, but for SSH's fingerprints.
func encodedBytes(text string) (found []span) {
	for at := range runs(text, 40, inBase64) {
		upper, lower, _ := countKinds(text[at.from:at.to])
		if min(upper, lower)*6 >= at.to-at.from && looksRandom(text[at.from:at.to]) && !strings.HasSuffix(text[:at.from], "SHA256:") {
			found = append(found, at)
		}
	}
	return found
}

// webTokens finds JWTs, and what is left of one that was cut.
func webTokens(text string) (found []span) {
	for word := range runs(text, 16, func(c byte) bool { return inName(c) || c == '.' }) {
		if at := strings.Index(text[word.from:word.to], "eyJ"); at == 0 || at > 0 && strings.Count(text[word.from+at:word.to], ".") >= 2 {
			found = append(found, span{word.from + at, word.to})
		}
	}
	return found
}

// portAndPath tells registry:5000/image@digest from a login.
var portAndPath = regexp.MustCompile(`^(\[[^\]]*\]|[^:/]*)(:[0-9]{1,5})?/`)

// urlLogins finds the password of a URL, or else its user, which may be a token.
func urlLogins(text string) (found []span) {
	for word := range runs(text, len("://a@b"), func(c byte) bool { return c > ' ' && c != '"' }) {
		from := word.from
		for part := range strings.SplitAfterSeq(text[word.from:word.to], "://") {
			if end := strings.LastIndexByte(part, '@'); from > word.from && end > 0 && !portAndPath.MatchString(part[:end]) {
				user, password, _ := strings.Cut(part[:end], ":")
				if password != "" {
					found = append(found, span{from + len(user) + 1, from + end})
				}
				if password == "" && !strings.HasSuffix(text[:from], "ssh://") || len(user) >= pieceSize && looksRandom(user) {
					found = append(found, span{from, from + len(user)})
				}
			}
			from += len(part)
		}
	}
	return found
}

// occurrences yields each index of word in text.
func occurrences(text, word string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; from += len(word) {
			at := strings.Index(text[from:], word)
			if from += at; at < 0 || !yield(from) {
				return
			}
		}
	}
}
