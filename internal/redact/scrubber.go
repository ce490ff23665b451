package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// pieceSize is how much of a random word is enough to know it by.
	pieceSize = 12
	// largeSecret is the size above which fewer of a secret's pieces are remembered.
	largeSecret = 8 << 10
)

// A Scrubber hides known secrets, and what looks like one, in any amount of text. Its time grows with the text,
// and not with the number of secrets. Once it has learnt them all, goroutines may share it.
type Scrubber struct {
	learnt, forms map[string]bool
	// lengths holds those of the forms that begin with a key.
	lengths map[string][]int
	// pieces find a random word that was cut, wrapped, or encoded along with other text.
	pieces map[string]bool
}

// NewScrubber returns a Scrubber that knows no secrets yet.
func NewScrubber() *Scrubber {
	return &Scrubber{learnt: map[string]bool{}, forms: map[string]bool{}, lengths: map[string][]int{}, pieces: map[string]bool{}}
}

// Learn adds secrets, which may be binary. Within each, a random word or what looks like a secret is also one by itself.
func (s *Scrubber) Learn(secrets ...string) {
	for _, secret := range secrets {
		if s.learnt[secret] {
			continue
		}
		s.learnt[secret] = true
		s.learn(secret)
		if !utf8.ValidString(secret) {
			s.learnPieces(hex.EncodeToString([]byte(secret)), strideFor(secret))
			continue
		}
		for _, part := range Suspects(secret) {
			s.learn(part)
		}
	}
}

func (s *Scrubber) learn(secret string) {
	s.learnForms(secret)
	s.learnEncoded(secret)
	for word := range RandomWords(secret) {
		s.learnPieces(word, strideFor(secret))
	}
}

// inUnit is how systemd's files have an argument, once it is quoted.
var inUnit = strings.NewReplacer("%", "%%", "$", "$$")

func (s *Scrubber) learnForms(secret string) {
	for _, form := range forms(secret) {
		for _, form := range []string{form, inUnit.Replace(form)} {
			if len(form) < shortest || s.forms[form] {
				continue
			}
			s.forms[form] = true
			if start := form[:shortest]; !slices.Contains(s.lengths[start], len(form)) {
				s.lengths[start] = append(s.lengths[start], len(form))
			}
		}
	}
}

// learnEncoded covers each of the three places at which a secret may begin within base64.
func (s *Scrubber) learnEncoded(secret string) {
	for skip := range min(3, len(secret)) {
		rest := secret[skip:]
		s.learnPieces(base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])), strideFor(secret))
	}
}

func strideFor(secret string) int {
	if len(secret) > largeSecret {
		return 4 * pieceSize
	}
	return pieceSize / 3
}

func (s *Scrubber) learnPieces(word string, stride int) {
	for at := 0; at+pieceSize <= len(word); at += stride {
		s.pieces[word[at:at+pieceSize]] = true
	}
}

// A span is a part of a text.
type span struct{ from, to int }

// Scrub returns text with Mark in place of each secret.
func (s *Scrubber) Scrub(text string) string {
	// All are sought in the text as it came, since hiding one could break up another.
	found := slices.Concat(s.known(text), suspects(text))
	if len(found) == 0 {
		return text
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var clean strings.Builder
	done := 0
	for i, at := range found {
		if i == 0 || at.from > done {
			clean.WriteString(text[done:at.from])
			clean.WriteString(Mark)
		}
		done = max(done, at.to)
	}
	clean.WriteString(text[done:])
	return clean.String()
}

func (s *Scrubber) known(text string) (found []span) {
	for at := 0; at+shortest <= len(text); at++ {
		for _, length := range s.lengths[text[at:at+shortest]] {
			if at+length <= len(text) && s.forms[text[at:at+length]] {
				found = append(found, span{at, at + length})
			}
		}
	}
	for word := range runs(text, pieceSize, inWord) {
		for at := word.from; at+pieceSize <= word.to; at++ {
			if s.pieces[text[at:at+pieceSize]] {
				found = append(found, word)
				break
			}
		}
	}
	return found
}

// RandomWords yields the words of text that a machine seems to have made up, such as tokens. Paths and names with dashes are spared.
func RandomWords(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := range runs(text, pieceSize, inWord) {
			if word := text[at.from:at.to]; looksRandom(word) && !yield(word) {
				return
			}
		}
	}
}

// looksRandom goes by how often letters, capitals and digits take turns.
func looksRandom(word string) bool {
	upper, lower, digits := countKinds(word)
	if lower == 0 && upper >= 20 && !strings.Contains(word, "_") {
		return true
	}
	turns := 0
	for i := 1; i < len(word); i++ {
		a, b := word[i-1], word[i]
		if isLower(a) && isUpper(b) || isDigit(a) && isLetter(b) || isLetter(a) && isDigit(b) {
			turns++
		}
	}
	return turns*6 >= len(word) && (digits > 0 || upper*3 >= len(word))
}

// runs yields each longest row of at least least bytes that belong.
func runs(text string, least int, belongs func(byte) bool) iter.Seq[span] {
	return func(yield func(span) bool) {
		for from := 0; from < len(text); {
			to := from
			for to < len(text) && belongs(text[to]) {
				to++
			}
			if to-from >= least && !yield(span{from, to}) {
				return
			}
			from = to + 1
		}
	}
}

func countKinds(word string) (upper, lower, digits int) {
	for _, c := range []byte(word) {
		switch {
		case isUpper(c):
			upper++
		case isLower(c):
			lower++
		case isDigit(c):
			digits++
		}
	}
	return upper, lower, digits
}

func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return isUpper(c) || isLower(c) }
func inBase64(c byte) bool { return isLetter(c) || isDigit(c) || c == '+' || c == '/' }
func inWord(c byte) bool   { return inBase64(c) || c == '-' || c == '_' }
func inName(c byte) bool   { return isLetter(c) || isDigit(c) || c == '-' || c == '_' }
