package slipway

import (
	"errors"
	"fmt"
	"strings"
)

// splitWords applies the quoting rules of a POSIX shell and none of its other
// rules: $, `, #, ;, ~ and * are ordinary characters.
func splitWords(text string) ([]string, error) {
	var (
		words  []string
		word   []byte
		inWord bool
		quote  byte
	)
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && quote != '\'':
			if i++; i == len(text) {
				return nil, errors.New(`ends in a backslash; write \\ to pass one`)
			}
			if text[i] == '\n' {
				continue
			}
			if quote == '"' && strings.IndexByte("$`\"\\", text[i]) < 0 {
				word = append(word, '\\')
			}
			word, inWord = append(word, text[i]), true
		case quote != 0:
			word = append(word, c)
		case c == '\'' || c == '"':
			quote, inWord = c, true
		case c == ' ' || c == '\t' || c == '\n':
			if inWord {
				words = append(words, string(word))
			}
			word, inWord = word[:0], false
		default:
			word, inWord = append(word, c), true
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf(`has a %c quote that is never closed; close it, or write \%[1]c to pass one`, quote)
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, nil
}
